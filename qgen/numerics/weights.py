"""A layer's weights, as real values and as codes."""

from dataclasses import dataclass, replace

import numpy as np

from qgen.ir.types import Array
from qgen.numerics.rounding import INT32_MAX


@dataclass(frozen=True, eq=False)
class Weights:
    """Real weights, with the steps to round them at if those are known. Only `values` has more than a channel axis."""

    values: Array  # float64 [output channel, tap, input channel of the group]
    bias: Array
    steps: Array | None = None
    source: str = ""  # of the steps
    bits: int = 8
    zero_points: Array | None = None  # where a quantized model's weights are asymmetric
    # A record does not say whether its steps hold before or after these two; `settle_weights` finds out.
    folded_gain: Array | None = None
    balance: Array | None = None  # by input channel

    @property
    def channels(self) -> int:
        return len(self.values)

    @property
    def is_settled(self) -> bool:
        return self.folded_gain is None and self.balance is None

    @property
    def largest_code(self) -> int:
        return (1 << self.bits - 1) - 1

    @property
    def peaks(self) -> Array:
        peaks: Array = np.abs(self.values).max(axis=(1, 2))
        return peaks

    def scaled(self, gain: Array, offset: Array | float = 0.0) -> "Weights":
        """The weights that give `output * gain + offset`. The steps are the caller's to follow up."""
        return replace(self, values=self.values * gain[:, None, None], bias=self.bias * gain + offset)

    def natural_steps(self) -> Array:
        """Steps at which each channel just fits. A channel of zeros takes one that is fine enough for its bias."""
        fallback = np.where(self.bias != 0, np.abs(self.bias) * 2.0**-10, self.peaks.max() or 1.0)
        steps = np.where(self.peaks > 0, self.peaks, fallback) / self.largest_code
        return np.maximum(steps, 2.0**-100).astype(np.float32).astype(np.float64)


@dataclass(frozen=True, eq=False)
class WeightCodes:
    codes: Array  # int8, or int16 where asymmetric weights need it
    bias: Array  # int64, in units of input scale times step
    steps: Array
    raised: int  # channels whose step was raised to make room for the bias


def round_weights(weights: Weights, input_scale: float, input_reach: int, keep_steps: bool) -> WeightCodes:
    """Round at the given steps. `input_reach` bounds an input's distance from its zero point, in codes.

    Unless `keep_steps`, a channel whose bias would overflow the sum has its step doubled until it fits.
    """
    assert weights.is_settled, "lowering requires that settle_weights has run"
    given = weights.natural_steps() if weights.steps is None else weights.steps
    zero_points = 0 if weights.zero_points is None else weights.zero_points[:, None, None]
    low, high = -weights.largest_code - 1 - zero_points, weights.largest_code - zero_points
    steps = given
    while True:
        codes = np.clip(np.rint(weights.values / steps[:, None, None]), low, high)
        bias = np.rint(weights.bias / (input_scale * steps))
        products = np.abs(codes).sum(axis=(1, 2)) * input_reach
        overflows = (np.abs(bias) + products > INT32_MAX) & (np.abs(bias) > products)
        if keep_steps or not overflows.any():
            dtype = np.int8 if codes.min() >= -128 and codes.max() <= 127 else np.int16
            return WeightCodes(codes.astype(dtype), bias.astype(np.int64), steps, int((steps != given).sum()))
        steps = np.where(overflows, steps * 2, steps)
