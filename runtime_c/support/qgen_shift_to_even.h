/* value / 2^shift for a value that has half a step added, and so would round ties up. Ties go to even instead, or to
 * odd if `odd` is. `below` is what lay under the value's lowest bit; unless it is 0, there is no tie. */
QGEN_INLINE int32_t qgen_shift_to_even(int32_t value, uint32_t below, int32_t shift, int32_t odd)
{
    return (below == 0u ? value - (((value >> shift) ^ odd) & 1) : value) >> shift;
}
