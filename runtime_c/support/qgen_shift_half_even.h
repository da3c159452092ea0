/* value / 2^shift for a shift of at least 1, with ties to even */
static inline int64_t qgen_shift_half_even(int64_t value, int32_t shift)
{
    return (value + (INT64_C(1) << (shift - 1)) - 1 + ((value >> shift) & 1)) >> shift;
}
