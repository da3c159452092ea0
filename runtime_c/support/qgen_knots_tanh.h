/* tanh(x / 3 / 2^12) * 2^15 */
QGEN_INLINE int32_t qgen_knots_tanh(const QGEN_ROM uint16_t *knots, int32_t x)
{
    const int32_t half = ((qgen_between_knots(knots, x, 8, INT32_C(0xFFFF00)) + 128) >> 8) - INT32_C(32768);
    return x < 0 ? -half : half;
}
