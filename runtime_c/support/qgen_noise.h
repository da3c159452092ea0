/* A fixed pattern that looks random, from -128 to 127 */
static inline int32_t qgen_noise(int32_t index)
{
    const uint32_t mixed = ((uint32_t)index * UINT32_C(0x9e3779b1)) >> 16u;
    const uint32_t byte = ((mixed * mixed) >> 8u) & 255u;
    return (int32_t)byte - 128;
}
