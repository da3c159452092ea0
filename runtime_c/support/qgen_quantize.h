/* The code for a real value that is `steps` from zero: ties go to even, the ends saturate, NaN gives the zero point. */
static inline int32_t qgen_quantize(float steps, int32_t zero_point, int32_t low, int32_t high)
{
    int32_t code = zero_point;
    if (steps <= (float)(low - zero_point)) {
        code = low;
    } else if (steps >= (float)(high - zero_point)) {
        code = high;
    } else if (steps < (float)(high - zero_point)) { /* false for NaN alone */
        const int32_t whole = (int32_t)steps;
        const float rest = steps < 0.0f ? (float)whole - steps : steps - (float)whole;
        const int32_t away = (whole % 2 != 0 ? rest >= 0.5f : rest > 0.5f) ? 1 : 0;
        code += steps < 0.0f ? whole - away : whole + away;
    } else {
        /* the zero point stands */
    }
    return code;
}
