QGEN_INLINE void qgen_store_lanes8(int8_t *codes, uint32_t lanes)
{
#if QGEN_HAS_DSP
    *(qgen_any_word *)codes = lanes;
#else
    for (int32_t lane = 0; lane < 4; lane++) {
        codes[lane] = (int8_t)(lanes >> (8 * lane));
    }
#endif
}
