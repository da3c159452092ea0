/* memcpy for short runs, with no call even in a freestanding build. A constant `count` leaves only the moves. */
#if QGEN_HAS_DSP
typedef uint32_t qgen_any_word __attribute__((may_alias, aligned(1)));
typedef uint16_t qgen_any_half __attribute__((may_alias, aligned(1)));

__attribute__((always_inline)) static inline void qgen_copy_bytes(int8_t *to, const int8_t *from, int32_t count)
{
#if QGEN_HAS_HELIUM
    if (count > 8 || !__builtin_constant_p(count)) {
        __asm__ volatile("dlstp.8 lr, %2\n1: vldrb.8 q0, [%1], #16\nvstrb.8 q0, [%0], #16\nletp lr, 1b"
                         : "+r"(to), "+r"(from) : "r"(count) : "lr", "d0", "d1", "memory");
        return;
    }
#endif
    for (const int8_t *const end = from + (count & ~15); from != end; from += 16, to += 16) {
        const qgen_any_word *const words = (const qgen_any_word *)from;
        const uint32_t a = words[0], b = words[1], c = words[2], d = words[3];
        ((qgen_any_word *)to)[0] = a;
        ((qgen_any_word *)to)[1] = b;
        ((qgen_any_word *)to)[2] = c;
        ((qgen_any_word *)to)[3] = d;
    }
    if (count & 8) {
        const uint32_t a = ((const qgen_any_word *)from)[0], b = ((const qgen_any_word *)from)[1];
        ((qgen_any_word *)to)[0] = a;
        ((qgen_any_word *)to)[1] = b;
    }
    if (count & 4) {
        *(qgen_any_word *)(to + (count & 8)) = *(const qgen_any_word *)(from + (count & 8));
    }
    if (count & 2) {
        *(qgen_any_half *)(to + (count & 12)) = *(const qgen_any_half *)(from + (count & 12));
    }
    if (count & 1) {
        to[count & 14] = from[count & 14];
    }
}
#else
static inline void qgen_copy_bytes(int8_t *to, const int8_t *from, int32_t count)
{
    for (int32_t i = 0; i < count; i++) {
        to[i] = from[i];
    }
}
#endif
