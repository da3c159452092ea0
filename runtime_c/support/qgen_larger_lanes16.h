/* In each signed lane of 16 bits, the larger */
QGEN_INLINE uint32_t qgen_larger_lanes16(uint32_t a, uint32_t b)
{
    uint32_t larger = 0u;
#if QGEN_HAS_DSP
    __asm__("ssub16 %0, %1, %2\n\tsel %0, %1, %2" : "=&r"(larger) : "r"(a), "r"(b) : "cc");
#else
    for (int32_t at = 0; at < 32; at += 16) {
        larger |= ((int16_t)(a >> at) > (int16_t)(b >> at) ? a : b) & ((uint32_t)UINT16_MAX << at);
    }
#endif
    return larger;
}
