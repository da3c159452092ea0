/* 256 * weight * code, plus a constant that the start of the sum cancels. The weight is number `index` of the four in
 * `word`, where each pair is stored as the halfword odd - 256 * even. */
static inline int32_t qgen_folded_product(const QGEN_ROM uint32_t *word, int32_t index, int32_t code)
{
    const int32_t odd = qgen_byte_of(word, index & 2);
    return index % 2 != 0 ? odd * (256 * code + 255) : (odd - qgen_half_of(word, index / 2)) * (code - 127);
}
