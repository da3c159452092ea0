/* 1 / (1 + x) with 31 fractional bits, by three steps of Newton's method from 48/17 - 32/17 * (1 + x) / 2 */
static inline int32_t qgen_one_over_one_plus(uint32_t x)
{
    const int32_t half = (int32_t)(x >> 1u) + INT32_C(0x40000000);
    int32_t estimate = INT32_C(1515870810) + qgen_fixed_product(half, -INT32_C(1010580540));
    for (int32_t step = 0; step < 3; step++) {
        estimate += 4 * qgen_fixed_product(estimate, INT32_C(0x20000000) - qgen_fixed_product(half, estimate));
    }
    return estimate < INT32_C(0x40000000) ? 2 * estimate : INT32_MAX;
}
