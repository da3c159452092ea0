"""The planner chooses kernels by their estimated costs, so these are held to the emulator."""

import numpy as np

from qgen.ir.graph import Arithmetic
from qgen.ir.window import Sweep, Window
from tests.kernels import convolution, estimate_ratios, pointwise
from tests.targets.test_scalar_layers import same
from tests.tools import on_cores

RELU = {"arithmetic": Arithmetic.TFLITE, "input_zero": -128, "output_zero": -128, "limits": (-128, 127), "gain": 1}


def typical_layers():
    random = np.random.default_rng(1)
    shapes = [
        (same(16, 16, stride=2), 3, 8, 1),
        (same(8, 8), 16, 16, 1),
        (pointwise(6, 6), 32, 48, 1),
        (pointwise(1), 256, 32, 1),
        (same(10, 10), 16, 16, 16),
        (same(12, 12, kernel=5, stride=2), 8, 8, 8),
        (Window(Sweep.same(40, 9, 1, 1)), 16, 16, 16),
    ]
    return [convolution(random, *shape, per_channel=True, **RELU) for shape in shapes]


def outside(ratios, factor):
    return [(name, round(ratio, 2)) for name, ratio in ratios if not 1 / factor < ratio < factor]


@on_cores("cortex-m0plus", "cortex-m3", "rv32imc", "cortex-m55")
def test_layers(core):
    assert not outside(estimate_ratios(typical_layers(), core), 1.1 if core == "cortex-m55" else 1.25)
