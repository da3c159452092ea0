/* Two codes at any address, as the halves of a word. The first is the lower. */
QGEN_INLINE uint32_t qgen_load_lanes16(const int16_t *codes)
{
#if QGEN_HAS_DSP
    return *(const qgen_any_word *)codes;
#else
    return qgen_pair(codes[0], codes[1]);
#endif
}
