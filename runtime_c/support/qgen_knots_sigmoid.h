/* sigmoid(x / 3 / 2^12) * 2^15 */
QGEN_INLINE int32_t qgen_knots_sigmoid(const QGEN_ROM uint16_t *knots, int32_t x)
{
    const int32_t half = (qgen_between_knots(knots, x, 9, INT32_C(0x1FFFC00)) + 512) >> 10;
    return x < 0 ? INT32_C(32768) - half : half;
}
