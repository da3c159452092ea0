/* value / 2^shift, with ties away from zero */
static inline int64_t qgen_shift_half_away(int64_t value, int32_t shift)
{
    return qgen_shift_half_up(value < 0 && shift > 0 ? value - 1 : value, shift);
}
