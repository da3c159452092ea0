/* Has gcc write out the next loop, which makes at most 16 turns. clang needs no asking. */
#if defined(__GNUC__) && !defined(__clang__) && (__GNUC__ >= 8)
#define QGEN_UNROLL _Pragma("GCC unroll 16")
#else
#define QGEN_UNROLL
#endif
