/* a - b in each half, which wraps */
QGEN_INLINE uint32_t qgen_subtract_halves(uint32_t a, uint32_t b)
{
#if QGEN_HAS_DSP
    uint32_t halves;
    __asm__ volatile("ssub16 %0, %1, %2" : "=r"(halves) : "r"(a), "r"(b) : "cc");
    return halves;
#else
    return ((a - b) & 0xffffu) | (((a >> 16u) - (b >> 16u)) << 16u);
#endif
}
