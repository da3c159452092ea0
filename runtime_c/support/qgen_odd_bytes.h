/* Signed bytes 1 and 3, as halves */
QGEN_INLINE uint32_t qgen_odd_bytes(uint32_t lanes)
{
#if QGEN_HAS_DSP
    uint32_t halves;
    __asm__ volatile("sxtb16 %0, %1, ror #8" : "=r"(halves) : "r"(lanes));
    return halves;
#else
    return qgen_pair((int8_t)(lanes >> 8u), (int8_t)(lanes >> 24u));
#endif
}
