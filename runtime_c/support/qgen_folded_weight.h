/* Weight number `index` of the four in `word`, whose halves hold 256 * w0 - w1 and w3 - 256 * w2 */
static inline int32_t qgen_folded_weight(const QGEN_ROM uint32_t *word, int32_t index)
{
    const int32_t low = qgen_byte_of(word, index & 2);
    const int32_t weight = index % 2 != 0 ? -low : (qgen_half_of(word, index / 2) - low) / 256;
    return index < 2 ? weight : -weight;
}
