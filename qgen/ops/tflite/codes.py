"""TFLite's way from real values to codes, and codes that change their meaning."""

from dataclasses import dataclass

import numpy as np

from qgen.ir.graph import Op, Site
from qgen.ir.types import UNBOUNDED, Array, Format, Interval, Shape
from qgen.ir.view import View
from qgen.ops.elementwise import WeightedSum, walk_in_storage_order


def quantize_half_away(real: Array, to: Format) -> Array:
    """Divide in float32, round ties away from zero and saturate; NaN gives the zero point."""
    with np.errstate(over="ignore"):
        steps = (real.astype(np.float32) / np.float32(to.scale)).astype(np.float64)
    whole = np.nan_to_num(np.trunc(steps + np.copysign(0.5, steps)))
    return np.asarray(np.clip(whole + to.zero_point, to.low, to.high), to.dtype)


def activation_limits(output: Format, limits: Interval) -> tuple[int, int]:
    low, high = quantize_half_away(np.array(limits), output)
    return int(low), int(high)


def given_format(site: Site) -> Format:
    """The output's format, where the model gives it."""
    return site.output_format(UNBOUNDED)


@dataclass(frozen=True)
class Recode(Op):
    """The same codes, read in another format."""

    source: Format
    to: Format

    def shape(self, *inputs: Shape) -> Shape:
        return inputs[0]

    def evaluate(self, *inputs: Array) -> Array:
        return (inputs[0] / self.source.scale + (self.source.zero_point - self.to.zero_point)) * self.to.scale

    def lower(self, site: Site) -> View:
        view = site.input()
        walk, turns = walk_in_storage_order(view.index, np.array(0))
        op = WeightedSum(walk, (np.array([2]),), np.array([0]), 1, "half_up", 0, self.to.low, self.to.high)
        return site.emit(op, [view], (walk.count,), self.to).at(turns)
