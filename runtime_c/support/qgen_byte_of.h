/* Signed byte number `index` of a table of words, counted from the low end of each */
static inline int32_t qgen_byte_of(const QGEN_ROM uint32_t *words, int32_t index)
{
    return (int8_t)(words[index / 4] >> (index % 4 * 8));
}
