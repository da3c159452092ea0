/* From three words of packed sums to the 24-bit sums a, b, c and d of four channels, which are added to `sums`.
 * The weights were stored plus 128; `total`, the sum of the inputs, undoes that. */
QGEN_INLINE void qgen_separate_quad(const uint32_t *words, uint32_t total, int32_t *sums)
{
    const uint32_t cd = words[1] - total * 0x8080u; /* c + d * 2^8 */
    const uint32_t ab = words[0] - total * 0x80808080u - (cd << 16u); /* a + b * 2^8 */
    const uint32_t bd = words[2] - total * 0x00800080u; /* b + d * 2^16 */
    const int32_t a = qgen_low_bits(ab - (bd << 8u), 24u);
    const int32_t b = (int32_t)(ab - (uint32_t)a) >> 8;
    const int32_t c = qgen_low_bits(cd - ((bd - (uint32_t)b) >> 8u), 24u);
    sums[0] += a;
    sums[1] += b;
    sums[2] += c;
    sums[3] += (int32_t)(cd - (uint32_t)c) >> 8;
}
