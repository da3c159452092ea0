/* Adds each signed byte to a sum of its own */
QGEN_INLINE void qgen_add_lanes8(int32_t sums[4], uint32_t lanes)
{
#if QGEN_HAS_DSP
    __asm__("sxtab %0, %0, %4\n\tsxtab %1, %1, %4, ror #8\n\tsxtab %2, %2, %4, ror #16\n\tsxtab %3, %3, %4, ror #24"
            : "+&r"(sums[0]), "+&r"(sums[1]), "+&r"(sums[2]), "+r"(sums[3])
            : "r"(lanes));
#else
    for (int32_t lane = 0; lane < 4; lane++) {
        sums[lane] += (int8_t)(lanes >> (8 * lane));
    }
#endif
}
