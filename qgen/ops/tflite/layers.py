"""Layers with weights. They lower to the same step as every other layer, and differ only in its multipliers."""

from dataclasses import dataclass, field, replace

import numpy as np

from qgen.ir.graph import Arithmetic, Site
from qgen.ir.types import Array, Format
from qgen.ir.view import View
from qgen.ir.window import Window
from qgen.numerics.rescale import Rescale, fit_rescale
from qgen.numerics.weights import round_weights
from qgen.ops.layers import Conv, Convolve, Dense, Layer
from qgen.ops.transposed import ConvTranspose


@dataclass(frozen=True)
class Scaling:
    in_float32: bool = False  # the product of the input's and the weights' scale is rounded to float32
    wide_sum: bool = False  # a 64-bit sum, rounded once after a 16-bit multiplier

    def sum_units(self, input_scale: float, steps: Array) -> Array:
        units = input_scale * steps
        return units.astype(np.float32).astype(np.float64) if self.in_float32 else units

    def adapted(self, rescale: Rescale) -> Rescale:
        if not self.wide_sum:
            return rescale
        multiplier = np.minimum((rescale.multiplier + (1 << 15)) >> 16, (1 << 15) - 1)
        return replace(rescale, multiplier=multiplier, shift=np.maximum(rescale.shift - 16, 1), rounding="half_up")


@dataclass(frozen=True, eq=False)
class MicroLayer(Layer):
    scaling: Scaling = field(default=Scaling(), kw_only=True)

    def _sum_units(self, site: Site, input_scale: float, steps: Array) -> Array:
        return self.scaling.sum_units(input_scale, steps)

    def _quantize(
        self, site: Site, source: View, window: Window, order: Array | slice = slice(None)
    ) -> tuple[Convolve, Format]:
        op, output = super()._quantize(site, source, window, order)
        return replace(op, rescale=self.scaling.adapted(op.rescale)), output


@dataclass(frozen=True, eq=False)
class MicroDense(MicroLayer, Dense):
    def between(self, source: Format, output: Format, window: Window) -> Convolve:
        """The integer layer on its own, for use inside another step."""
        rounded = round_weights(self.weights, source.scale, source.high - source.low, keep_steps=True)
        bias = rounded.bias - source.zero_point * rounded.codes.sum(axis=(1, 2), dtype=np.int64)
        factors = self.scaling.sum_units(source.scale, rounded.steps) / output.scale
        rescale = fit_rescale(Arithmetic.TFLITE, factors, bias, output.zero_point, (output.low, output.high))
        return Convolve(window, 1, rounded.codes, bias, source.zero_point, self.scaling.adapted(rescale))


@dataclass(frozen=True, eq=False)
class MicroConv(MicroLayer, Conv):
    pass


@dataclass(frozen=True, eq=False)
class MicroConvTranspose(MicroLayer, ConvTranspose):
    pass
