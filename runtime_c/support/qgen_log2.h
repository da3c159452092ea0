/* log2(value / 2^15) times 2^16, for a value of at least 2^15. Each squaring gives one more bit. */
static inline int32_t qgen_log2(uint32_t value)
{
    uint32_t mantissa = value;
    int32_t result = 0;
    while (mantissa > 65535u) {
        mantissa >>= 1u;
        result++;
    }
    for (int32_t bit = 0; bit < 16; bit++) {
        mantissa = (mantissa * mantissa) >> 15u;
        result *= 2;
        if (mantissa > 65535u) {
            mantissa >>= 1u;
            result++;
        }
    }
    return result;
}
