/* log(sum) with 26 fractional bits, for a sum of at least 1 with 19: a multiple of log(2) / 2, and a rational function
 * of what is left around 2^-1/4. The constants have 31 fractional bits. */
static inline int32_t qgen_log_of_sum(int32_t sum)
{
    const int32_t root_half = INT32_C(1518500250);
    const int32_t centre = INT32_C(1805811301);
    const int32_t bits = qgen_bit_length(sum);
    const int32_t lower_bits = qgen_bit_length(qgen_fixed_product(sum, root_half));
    const int32_t rest = qgen_clamp64(2 * (int64_t)qgen_fixed_product(sum << (31 - bits), root_half), 0,
        qgen_clamp64((int64_t)sum << (31 - lower_bits), 0, INT32_MAX));
    const int32_t quarters = bits > lower_bits ? 4 * bits - 79 : 4 * bits - 77;
    const int32_t mean = (int32_t)(((int64_t)rest + centre + 1) >> 1);
    const int32_t gap = 2 * (rest - centre);
    const int32_t square = qgen_fixed_product(gap, gap);
    const int32_t cube = qgen_fixed_product(gap, square);
    const int32_t numerator = qgen_fixed_product(gap, rest) + qgen_fixed_product(cube, INT32_C(117049297));
    const int32_t series = INT32_C(1057819769) + gap + qgen_fixed_product(square, INT32_C(127690142));
    const int32_t denominator = qgen_fixed_product(mean, series) + qgen_fixed_product(gap, INT32_C(638450708));
    const int32_t fraction = qgen_fixed_product((int32_t)qgen_shift_half_away(numerator, 6),
        qgen_one_over_one_plus((uint32_t)denominator));
    return 2 * (qgen_fixed_product(quarters << 23, INT32_C(1488522236)) + fraction);
}
