/* A product that is rounded before anything is added to it, so that every core gives the same bits. In its GNU
 * dialects, gcc would fuse the two even across statements. */
QGEN_INLINE float qgen_times(float a, float b)
{
#if defined(__GNUC__) && defined(__FP_FAST_FMAF) && defined(__arm__)
    float product = a * b;
    __asm__("" : "+t"(product));
#elif defined(__GNUC__) && defined(__FP_FAST_FMAF) && !defined(__STRICT_ANSI__)
    volatile float product = a * b;
#else
    const float product = a * b;
#endif
    return product;
}
