/* The square root, rounded down */
static inline uint32_t qgen_square_root(uint64_t value)
{
    uint32_t root = 0u;
    for (uint32_t bit = UINT32_C(1) << 31u; bit != 0u; bit >>= 1u) {
        if ((uint64_t)(root | bit) * (root | bit) <= value) {
            root |= bit;
        }
    }
    return root;
}
