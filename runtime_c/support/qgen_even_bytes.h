/* Signed bytes 0 and 2, as halves */
QGEN_INLINE uint32_t qgen_even_bytes(uint32_t lanes)
{
#if QGEN_HAS_DSP
    uint32_t halves;
    __asm__ volatile("sxtb16 %0, %1" : "=r"(halves) : "r"(lanes));
    return halves;
#else
    return qgen_pair((int8_t)lanes, (int8_t)(lanes >> 16u));
#endif
}
