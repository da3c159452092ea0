/* value * multiplier / 2^32, rounded down, plus the addend */
QGEN_INLINE int32_t qgen_high_word_plus(int32_t value, int32_t multiplier, int32_t addend)
{
#if defined(__GNUC__) && defined(__thumb2__) && defined(__ARM_FEATURE_DSP)
    int32_t sum;
    __asm__("smmla %0, %1, %2, %3" : "=r"(sum) : "r"(value), "r"(multiplier), "r"(addend));
    return sum;
#else
    return qgen_high_word(value, multiplier) + addend;
#endif
}
