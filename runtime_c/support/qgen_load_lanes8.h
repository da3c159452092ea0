/* Four codes at any address, as the bytes of a word. The first is the lowest. */
QGEN_INLINE uint32_t qgen_load_lanes8(const int8_t *codes)
{
#if QGEN_HAS_DSP
    return *(const qgen_any_word *)codes;
#else
    return qgen_pair((codes[0] & 255) + codes[1] * 256, (codes[2] & 255) + codes[3] * 256);
#endif
}
