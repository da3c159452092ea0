#if QGEN_HAS_DSP
typedef uint32_t __attribute__((may_alias, aligned(1))) qgen_any_word;
#endif
