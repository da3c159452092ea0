/* The sum, plus the products of the lower and of the upper signed halves */
QGEN_INLINE int64_t qgen_dot64(int64_t sum, uint32_t a, uint32_t b)
{
#if QGEN_HAS_DSP
    int64_t total = sum;
    __asm__ volatile("smlald %Q0, %R0, %1, %2" : "+r"(total) : "r"(a), "r"(b));
    return total;
#else
    return sum + (int32_t)(int16_t)a * (int16_t)b + (int32_t)(int16_t)(a >> 16u) * (int16_t)(b >> 16u);
#endif
}
