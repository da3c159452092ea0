static inline int32_t qgen_bit_length(int32_t positive)
{
    int32_t bits = 1;
    while (positive >> bits != 0) {
        bits++;
    }
    return bits;
}
