/* A loop in a function of its own has all the registers to itself, and appears once. */
#if defined(__clang__)
#define QGEN_NOINLINE __attribute__((noinline))
#elif defined(__GNUC__)
#define QGEN_NOINLINE __attribute__((noinline, noclone))
#else
#define QGEN_NOINLINE
#endif
