/* value * multiplier / 2^shift as TFLite Micro has it: rounded at bit 31, and again after the rest of the shift.
 * Where its left shift would overflow, this saturates. */
static inline int64_t qgen_multiply_twice_rounded(int64_t value, int32_t multiplier, int32_t shift)
{
    int32_t scaled = qgen_clamp64(value, INT32_MIN, INT32_MAX);
    if (shift < 31) {
        scaled = qgen_clamp64(scaled * (INT64_C(1) << (31 - shift)), INT32_MIN, INT32_MAX);
    }
    return qgen_shift_half_away(qgen_shift_half_up((int64_t)scaled * multiplier, 31), shift > 31 ? shift - 31 : 0);
}
