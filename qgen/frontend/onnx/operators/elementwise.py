"""Arithmetic element by element, BatchNorm and the clamps."""

import math

import numpy as np

from qgen.frontend.model import UnsupportedError
from qgen.frontend.onnx.node import SourceNode, translates
from qgen.ir.types import Interval
from qgen.ops.elementwise import Add, Affine

_ONE, _ZERO = np.array(1.0), np.array(0.0)


@translates("Add", "Sub", "Sum")
def add(node: SourceNode) -> None:
    signs = [1, -1] if node.proto.op_type == "Sub" else [1] * len(node.proto.input)
    computed = {slot: sign for slot, sign in enumerate(signs) if not node.is_constant(slot)}
    constants = [sign * node.reals(slot) for slot, sign in enumerate(signs) if slot not in computed]
    if not constants:
        node.result(Add(tuple(signs)), *map(node.tensor, computed))
    elif len(constants) == len(computed) == 1:
        ((slot, sign),) = computed.items()
        node.result(Affine(sign * _ONE, constants[0]), node.tensor(slot))
    else:
        total = node.result(Add(tuple(computed.values())), *map(node.tensor, computed), output=None)
        for constant in constants:
            total = node.step(Affine(_ONE, constant), total, output=0 if constant is constants[-1] else None)


@translates("Mul", limits="one side is constant")
def multiply(node: SourceNode) -> None:
    side = int(not node.is_constant(0))
    node.result(Affine(node.reals(side), _ZERO), node.tensor(1 - side))


@translates("Div", limits="the divisor is constant")
def divide(node: SourceNode) -> None:
    divisor = node.reals(1)
    if (divisor == 0).any():
        raise UnsupportedError("it divides by zero")
    node.result(Affine(1 / divisor, _ZERO), node.tensor(0))


@translates("BatchNormalization", limits="inference mode")
def batch_normalization(node: SourceNode) -> None:
    node.ignore("momentum")  # it acts only in training
    if node.integer("training_mode", 0):
        raise UnsupportedError("training_mode is set; export the model in evaluation mode")
    shape = node.shape()
    parameter_shape = (shape[1:2] if node.integer("spatial", 1) else shape[1:]) or (1,)
    gamma, beta, mean, variance = parameters = [node.reals(slot) for slot in range(1, 5)]
    if any(parameter.shape != parameter_shape for parameter in parameters):
        raise UnsupportedError("its parameters do not suit the channels of its input")
    variance = variance + node.real("epsilon", 1e-5)
    if (variance <= 0).any():
        raise UnsupportedError("a variance is not positive")
    gain = gamma / np.sqrt(variance)
    spread = parameter_shape + (1,) * (len(shape) - 1 - len(parameter_shape))
    node.result(Affine(gain.reshape(spread), (beta - mean * gain).reshape(spread)), node.tensor())


@translates("Relu")
def relu(node: SourceNode) -> None:
    node.result(Affine.identity(), node.tensor(), clamp=Interval(low=0.0))


@translates("Clip", limits="constant limits")
def clip(node: SourceNode) -> None:
    def limit(slot: int, name: str, default: float) -> float:
        values = node.reals(slot, allow_infinity=True) if node.has(slot) else np.array(node.real(name, default))
        if values.size != 1:
            raise UnsupportedError(f"its {name} must be one number")
        # Exporters write the largest float32 for "no limit".
        return float(values.item()) if abs(values.item()) < 1e38 else math.copysign(math.inf, values.item())

    low, high = limit(1, "min", -math.inf), limit(2, "max", math.inf)
    if low == math.inf or high == -math.inf:
        raise UnsupportedError("it clips every value to infinity")
    node.result(Affine.identity(), node.tensor(), clamp=Interval(min(low, high), high))
