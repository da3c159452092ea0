"""How a sum in a core register becomes an output code. It goes with templates/kernels/dsp/epilogue.j2."""

from dataclasses import dataclass

import numpy as np

from qgen.ir.types import Array, Format
from qgen.ops.layers import Convolve
from qgen.targets.high_word import high_word_form
from qgen.targets.offers import Task
from qgen.targets.simd.pieces import Constants, sum_range


@dataclass(frozen=True)
class Clamp:
    """One SSAT or USAT, then a comparison for each end that it does not cover."""

    saturate: tuple[str, int] | None = None
    low: int | None = None
    high: int | None = None

    @classmethod
    def between(cls, low: int, high: int, least: int, most: int) -> "Clamp":
        """For values from `least` to `most`."""
        if low <= least and most <= high:
            return cls()
        bits = max(high, -1 - low, 1).bit_length()
        saturate, floor = (("usat", bits), 0) if low >= 0 else (("ssat", bits + 1), -1 << bits)
        needs_low, needs_high = max(least, floor) < low, min(most, (1 << bits) - 1) > high
        return cls(saturate, low if needs_low else None, high if needs_high else None)

    @property
    def cycles(self) -> int:
        return 1 + 3 * (self.low is not None) + 3 * (self.high is not None)


@dataclass(frozen=True, eq=False)
class Epilogue:
    """A HighWord form, of which the shift is `fixed_shift` or one of the constants. With no constants, a raw sum."""

    format: Format
    constants: Constants
    pre_shift: int = 0  # what the sums still lack of the form's
    fixed_shift: int = 0
    clamp: Clamp = Clamp()

    @property
    def is_raw(self) -> bool:
        return "multiplier" not in self.constants

    @property
    def cycles(self) -> int:
        """For each output, with its store. It is also the number of instructions."""
        scaling = bool(self.pre_shift) + 2 * ("negative_step" in self.constants) + ("shift" in self.constants)
        return 2 + scaling + self.clamp.cycles

    def own_words(self, channels: Array | slice) -> Array:
        """[channel][constant]"""
        return np.array([values[channels] for values in self.constants.own.values()], np.int64).T.ravel()


def raw_sums(scale_bits: int = 0) -> Epilogue:
    return Epilogue(Format("int32"), Constants({}, {}), fixed_shift=scale_bits)


def fit_epilogue(task: Task[Convolve], scale_bits: int = 0) -> Epilogue | None:
    """For sums that carry a factor of 2^scale_bits. None if the rescale has no such form."""
    rescale, sums = task.op.rescale, sum_range(task)
    bounds = np.abs(sums).max(axis=0)
    form = high_word_form(rescale, bounds)
    if form and form.pre_shift < scale_bits:
        form = high_word_form(rescale, bounds, scale_bits)
    if not form:
        return None
    fields = {"multiplier": form.multiplier, "addend": form.addend}
    fields |= {"negative_step": form.negative_step} if form.negative_step.any() else {}
    # A shift in the code is free, but layers that differ in it cannot share that code.
    is_fixed = rescale.shared_shift is not None and task.goal != "size"
    fields |= {} if is_fixed else {"shift": form.shift}

    top = ((sums << form.pre_shift) * form.multiplier >> 32) + form.addend - (sums < 0) * form.negative_step
    least, most = top >> form.shift
    clamp = Clamp.between(rescale.low, rescale.high, int(least.min()), int(most.max()))
    fixed_shift = int(form.shift[0]) if is_fixed else 0
    return Epilogue(task.output.format, Constants.split(fields), form.pre_shift - scale_bits, fixed_shift, clamp)
