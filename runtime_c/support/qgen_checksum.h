/* What the byte at `index` adds to a checksum. The bytes of a word count alike, so byte order does not matter. */
static inline uint32_t qgen_checksum(uint8_t byte, uint32_t index)
{
    return byte * ((index >> 1u) | 1u);
}
