/* How many taps of a window that begins at `start` lie before position `edge` */
static inline int32_t qgen_taps_before(int32_t start, int32_t edge, int32_t dilation, int32_t taps)
{
    return qgen_clamp((edge - start + dilation - 1) / dilation, 0, taps);
}
