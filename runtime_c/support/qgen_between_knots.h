/* sigmoid(|x| / 24 / 2^bits) * 2^(16 + bits), from 256 knots */
QGEN_INLINE int32_t qgen_between_knots(const QGEN_ROM uint16_t *knots, int32_t x, int32_t bits, int32_t saturated)
{
    const int32_t size = x < 0 ? -x : x;
    const int32_t knot = size >> bits;
    if (knot >= 255) {
        return saturated;
    }
    const int32_t below = knots[knot];
    return (below << bits) + (size - (knot << bits)) * ((int32_t)knots[knot + 1] - below);
}
