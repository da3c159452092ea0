/* Tuned kernels, which need a GNU-style compiler, load tables a word at a time. */
#ifdef __GNUC__
#define QGEN_ALIGNED __attribute__((aligned(4)))
#else
#define QGEN_ALIGNED
#endif
