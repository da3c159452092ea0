/* For the few instructions of an inner loop, which a build for size would otherwise call. */
#ifdef __GNUC__
#define QGEN_INLINE static inline __attribute__((always_inline))
#else
#define QGEN_INLINE static inline
#endif
