/* value * multiplier / 2^shift as TFLite Micro has it: rounded at bit 31, and again after the rest of the shift.
 * Where its left shift would overflow, this saturates. */
QGEN_INLINE int64_t qgen_multiply_twice_rounded(int64_t value, int32_t multiplier, int32_t shift)
{
    int32_t scaled = qgen_clamp64(value, INT32_MIN, INT32_MAX);
    if (shift < 31) {
        scaled = qgen_clamp64(scaled * (INT64_C(1) << (31 - shift)), INT32_MIN, INT32_MAX);
    }
    /* The two top bits of the product's low word hold its last bit and the one that rounds it. */
    const uint32_t low = (uint32_t)scaled * (uint32_t)multiplier;
    const int32_t once = 2 * qgen_high_word(scaled, multiplier) + (int32_t)(((low >> 30u) + 1u) >> 1u);
    return shift > 31 ? (((once + (once >> 31)) >> (shift - 32)) + 1) >> 1 : once;
}
