"""The steps that only a .tflite model has. They round several times, where ONNX rounds once."""

import math

from qgen.export.elementwise import operands
from qgen.export.writer import Writer, exports
from qgen.ir.types import Array, Format
from qgen.ir.view import positions
from qgen.ops.elementwise import without_repeats
from qgen.ops.tflite.add import RescaledSum
from qgen.ops.tflite.pairs import PairStep
from qgen.ops.tflite.ramps import RescaledRamp
from qgen.ops.tflite.softmax import LogShareOfPowers, ShareOfPowers
from qgen.ops.tflite.unit_length import UnitLength


@exports(RescaledSum)
def _sum(writer: Writer, op: RescaledSum) -> None:
    (reals, scales, turns), (*gains, last) = _pair(writer, op), (math.ldexp(m, -shift) for m, shift in op.factors)
    unit = 2**op.headroom_bits * (last * writer.output.format.scale) ** (0.5 if op.is_squared else 1)
    terms = zip(reals, op.signs, gains, scales, strict=True)
    total = writer.node("Add", *(writer.scaled(real, sign * gain * unit / scale) for real, sign, gain, scale in terms))
    writer.write(writer.node("Mul", total, total) if op.is_squared else total, turns)


@exports(RescaledRamp)
def _ramp(writer: Writer, op: RescaledRamp) -> None:
    ((values, slopes), scales, turns), (above, below) = _pair(writer, op), (math.ldexp(m, -s) for m, s in op.factors)
    leaked = writer.node("PRelu", values, writer.scaled(slopes, below / above / scales[1]))
    writer.write(writer.scaled(leaked, above * writer.output.format.scale / scales[0]), turns)


@exports(ShareOfPowers)
def _softmax(writer: Writer, op: ShareOfPowers) -> None:
    """Its beta is known only by the table of powers."""
    index, far = positions((op.rows, op.length)), max(len(op.powers) // 4, 1)
    rate = math.log(op.powers[0] / max(op.powers[far], 1)) / far
    shares = writer.node("Softmax", writer.scaled(writer.read(0, index), rate / writer.inputs[0].format.scale))
    spanning = Format(writer.output.format.dtype, 2.0**-op.output_bits, writer.output.format.low)
    writer.hold(writer.output.name, writer.quantized(shares, spanning), index)


@exports(LogShareOfPowers)
def _log_softmax(writer: Writer, op: LogShareOfPowers) -> None:
    index = positions((op.rows, op.length))
    writer.write(writer.node("LogSoftmax", writer.read(0, index)), index)


@exports(UnitLength)
def _unit_length(writer: Writer, op: UnitLength) -> None:
    index = positions((op.rows, op.length))
    writer.write(writer.node("LpNormalization", writer.read(0, index)), index)


def _pair(writer: Writer, op: PairStep) -> tuple[list[str], list[float], Array]:
    """Both operands, what one of their codes stands for, and each element's turn."""
    (reals, turns, indices), scales = operands(writer, op.operands.walk), [v.format.scale for v in writer.inputs]
    if op.operands.constant is not None:
        reals.append(writer.constant(without_repeats(op.operands.constant[indices[1]]) - op.operands.zero_points[1]))
        scales.append(1.0)
    return reals, scales, turns
