/* value * multiplier / 2^32, rounded down */
QGEN_INLINE int32_t qgen_high_word(int32_t value, int32_t multiplier)
{
#if defined(__thumb__) && !defined(__thumb2__)
    /* With no long multiply, four products of halves cost less than a call to the compiler's library. */
    const uint32_t value_low = (uint32_t)value & 0xffffu;
    const uint32_t multiplier_low = (uint32_t)multiplier & 0xffffu;
    const int32_t first = (value >> 16) * (int32_t)multiplier_low + (int32_t)((value_low * multiplier_low) >> 16u);
    const int32_t second = (multiplier >> 16) * (int32_t)value_low + (int32_t)((uint32_t)first & 0xffffu);
    return (value >> 16) * (multiplier >> 16) + (first >> 16) + (second >> 16);
#else
    return (int32_t)(((int64_t)value * multiplier) >> 32);
#endif
}
