"""Layers with weights. They lower to the same step as every other layer, and differ only in its multipliers."""

from dataclasses import dataclass, field, replace

import numpy as np

from qgen.ir.graph import Site
from qgen.ir.types import Array, Format
from qgen.ir.view import View
from qgen.ir.window import Window
from qgen.numerics.rescale import Rescale
from qgen.ops.layers import Conv, Convolve, Dense, Layer


@dataclass(frozen=True)
class Scaling:
    in_float32: bool = False  # the product of the input's and the weights' scale is rounded to float32
    wide_sum: bool = False  # a 64-bit sum, rounded once after a 16-bit multiplier


def for_wide_sums(rescale: Rescale) -> Rescale:
    multiplier = np.minimum((rescale.multiplier + (1 << 15)) >> 16, (1 << 15) - 1)
    return replace(rescale, multiplier=multiplier, shift=np.maximum(rescale.shift - 16, 1), rounding="half_up")


@dataclass(frozen=True, eq=False)
class MicroLayer(Layer):
    scaling: Scaling = field(default=Scaling(), kw_only=True)

    def _sum_units(self, site: Site, input_scale: float, steps: Array) -> Array:
        units = input_scale * steps
        return units.astype(np.float32).astype(np.float64) if self.scaling.in_float32 else units

    def _quantize(
        self, site: Site, source: View, window: Window, order: Array | slice = slice(None)
    ) -> tuple[Convolve, Format]:
        op, output = super()._quantize(site, source, window, order)
        return replace(op, rescale=for_wide_sums(op.rescale)) if self.scaling.wide_sum else op, output


@dataclass(frozen=True, eq=False)
class MicroDense(MicroLayer, Dense):
    pass


@dataclass(frozen=True, eq=False)
class MicroConv(MicroLayer, Conv):
    pass
