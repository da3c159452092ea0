/* value / 2^shift, with ties toward plus infinity */
static inline int64_t qgen_shift_half_up(int64_t value, int32_t shift)
{
    return (value + ((INT64_C(1) << shift) >> 1)) >> shift;
}
