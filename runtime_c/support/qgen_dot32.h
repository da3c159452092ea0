/* The sum, plus the products of the lower and of the upper signed halves */
QGEN_INLINE int32_t qgen_dot32(int32_t sum, uint32_t a, uint32_t b)
{
#if QGEN_HAS_DSP
    int32_t total;
    __asm__ volatile("smlad %0, %1, %2, %3" : "=r"(total) : "r"(a), "r"(b), "r"(sum));
    return total;
#else
    return sum + (int32_t)(int16_t)a * (int16_t)b + (int32_t)(int16_t)(a >> 16u) * (int16_t)(b >> 16u);
#endif
}
