/* Adds each signed half to a sum of its own */
QGEN_INLINE void qgen_add_lanes16(int32_t sums[2], uint32_t lanes)
{
    sums[0] += (int16_t)lanes;
    sums[1] += (int16_t)(lanes >> 16u);
}
