/* Element `index` of an array of 4-bit codes. The low half of a byte comes first. */
static inline int32_t qgen_nibble(const QGEN_ROM uint8_t *bytes, int32_t index)
{
    return ((int32_t)bytes[index >> 1] >> ((index & 1) * 4)) & 15;
}
