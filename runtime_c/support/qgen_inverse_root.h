/* 1 / sqrt(value) as result / 2^shift, for a value below 2^29, by five steps of Newton's method */
static inline int32_t qgen_inverse_root(int32_t value, int32_t *shift)
{
    int32_t multiplier = INT32_MAX;
    *shift = 31;
    if (value > 1) {
        const int32_t pairs = (31 - qgen_bit_length(value)) / 2 - 1;
        const int32_t half = (((value << (2 * pairs)) >> 1) + 1) >> 1;
        int32_t estimate = INT32_C(0x10000000);
        for (int32_t step = 0; step < 5; step++) {
            const int64_t cube = (int64_t)qgen_fixed_product(qgen_fixed_product(estimate, estimate), estimate) * 64;
            const int32_t pull = qgen_fixed_product(half, qgen_clamp64(cube, INT32_MIN, INT32_MAX));
            estimate = 8 * (qgen_fixed_product(INT32_C(0x18000000), estimate) - pull);
        }
        multiplier = qgen_fixed_product(estimate, INT32_C(1518500250));
        if (pairs > 11) {
            multiplier <<= pairs - 11;
        } else {
            *shift += 11 - pairs;
        }
    }
    return multiplier;
}
