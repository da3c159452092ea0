/* Signed halfword number `index` of a table of words, counted from the low end of each */
static inline int32_t qgen_half_of(const QGEN_ROM uint32_t *words, int32_t index)
{
    return (int16_t)(words[index / 2] >> (index % 2 * 16));
}
