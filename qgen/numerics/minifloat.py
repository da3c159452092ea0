"""The 8-bit floating-point formats that a record can name: E4M3FN and HiF8."""

import math

import numpy as np

from qgen.ir.types import Array

# HiF8's prefix, its length, and how many exponent and mantissa bits follow it.
_HIF8_FIELDS = ((0b11, 2, 4, 1), (0b10, 2, 3, 2), (0b01, 2, 2, 3), (0b001, 3, 1, 3), (0b0001, 4, 0, 3))
LARGEST = {"fp8": 448.0, "hif8": 32768.0}


def _e4m3_magnitude(code: int) -> float:
    exponent, mantissa = divmod(code, 8)
    if code == 0x7F:
        return math.nan
    return math.ldexp(8 + mantissa, exponent - 10) if exponent else math.ldexp(mantissa, -9)


def _hif8_magnitude(code: int) -> float:
    if code == 0x6F:
        return math.inf
    for prefix, length, exponent_bits, mantissa_bits in _HIF8_FIELDS:
        if code >> 7 - length == prefix:
            field, mantissa = divmod(code % (1 << 7 - length), 1 << mantissa_bits)
            hidden = 1 << exponent_bits >> 1
            exponent = -field if field >= hidden else hidden + field  # the sign bit stands where the hidden 1 would
            return math.ldexp(1 + mantissa / (1 << mantissa_bits), exponent)
    return math.ldexp(1, code - 23) if code else 0.0


def values_by_code(kind: str) -> Array:
    """What each of the 256 codes of "fp8" or "hif8" stands for."""
    magnitudes = np.array([(_e4m3_magnitude if kind == "fp8" else _hif8_magnitude)(code) for code in range(128)])
    values = np.concatenate([magnitudes, -magnitudes])
    if kind == "hif8":
        values[0x80] = math.nan
    return values
