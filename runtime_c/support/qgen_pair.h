/* The low 16 bits of each, as the halves of a word */
QGEN_INLINE uint32_t qgen_pair(int32_t lower, int32_t upper)
{
#if QGEN_HAS_DSP
    uint32_t pair;
    __asm__("pkhbt %0, %1, %2, lsl #16" : "=r"(pair) : "r"(lower), "r"(upper));
    return pair;
#else
    return ((uint32_t)lower & 0xffffu) | ((uint32_t)upper << 16u);
#endif
}
