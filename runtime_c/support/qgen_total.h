/* The sum of `count` codes, modulo 2^32 */
static inline uint32_t qgen_total(const int8_t *codes, int32_t count)
{
    int32_t total = 0;
    for (int32_t k = 0; k < count; k++) {
        total += codes[k];
    }
    return (uint32_t)total;
}
