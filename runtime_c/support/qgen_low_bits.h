/* The signed number in the low `count` bits of a word */
QGEN_INLINE int32_t qgen_low_bits(uint32_t word, uint32_t count)
{
    return (int32_t)(word << (32u - count)) >> (32u - count);
}
