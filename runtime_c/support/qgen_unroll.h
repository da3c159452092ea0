/* Has gcc unroll the next loop. clang does so unasked, and warns where it is asked in vain. */
#if defined(__GNUC__) && !defined(__clang__) && (__GNUC__ >= 8)
#define QGEN_UNROLL _Pragma("GCC unroll 8")
#else
#define QGEN_UNROLL
#endif
