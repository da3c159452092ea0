/* Has a variable computed by this point, at no cost. Otherwise gcc gathers the loads and the products of an unrolled
 * loop at its top, and runs out of registers. */
#if defined(__GNUC__) && !defined(__clang__) && defined(__thumb__) && !defined(__thumb2__)
#define QGEN_SETTLE(variable) __asm__ volatile("" : "+l"(variable))
#elif defined(__GNUC__) && !defined(__clang__)
#define QGEN_SETTLE(variable) __asm__ volatile("" : "+r"(variable))
#else
#define QGEN_SETTLE(variable) ((void)0)
#endif
