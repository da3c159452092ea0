QGEN_INLINE void qgen_store_lanes16(int16_t *codes, uint32_t lanes)
{
#if QGEN_HAS_DSP
    *(qgen_any_word *)codes = lanes;
#else
    for (int32_t lane = 0; lane < 2; lane++) {
        codes[lane] = (int16_t)(lanes >> (16 * lane));
    }
#endif
}
