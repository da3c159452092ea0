/* As qgen_quantize, but ties go away from zero, as TFLite has it. */
static inline int32_t qgen_quantize_half_away(float steps, int32_t zero_point, int32_t low, int32_t high)
{
    const int32_t code = qgen_quantize(steps, zero_point, low, high);
    const float rest = steps - (float)(code - zero_point);
    if (steps > 0.0f && rest >= 0.5f && code < high) {
        return code + 1;
    }
    return steps < 0.0f && rest <= -0.5f && code > low ? code - 1 : code;
}
