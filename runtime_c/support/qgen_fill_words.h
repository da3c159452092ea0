/* memset for a few whole words, with no call even in a freestanding build */
static inline void qgen_fill_words(int32_t *to, int32_t byte, int32_t count)
{
#if QGEN_HAS_HELIUM
    __asm__ volatile("vdup.8 q0, %1\ndlstp.32 lr, %2\n1: vstrw.32 q0, [%0], #16\nletp lr, 1b"
                     : "+r"(to) : "r"(byte), "r"(count) : "lr", "d0", "d1", "memory");
#else
    const int32_t word = (int32_t)((uint8_t)byte * UINT32_C(0x01010101));
    for (const int32_t *const end = to + (count & ~3); to != end; to += 4) {
        to[0] = to[1] = to[2] = to[3] = word;
    }
    for (int32_t i = 0; i < (count & 3); i++) {
        to[i] = word;
    }
#endif
}
