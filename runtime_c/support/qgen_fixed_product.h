/* a * b / 2^31, rounded, where a and b are not both INT32_MIN */
static inline int32_t qgen_fixed_product(int32_t a, int32_t b)
{
    return (int32_t)(((int64_t)a * b + INT32_C(0x40000000)) >> 31);
}
