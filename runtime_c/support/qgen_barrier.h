/* Steps reuse the arena's bytes with other types, so no access may move from one step into another. */
static inline void qgen_barrier(void)
{
#ifdef __GNUC__
    __asm__ volatile("" : : : "memory");
#endif
}
