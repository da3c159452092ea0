/* A load or store of the first `count` lanes. clang cannot be told that the predicate changes, so it is put back. */
#define QGEN_SOME(op, bits, constraint, vector, pointer, count) \
    do { \
        uint32_t predicate; \
        __asm__ volatile("vmrs %1, p0; vctp." #bits " %3; vpst; " #op " %q0, [%2]; vmsr p0, %1" \
                         : constraint(vector), "=&r"(predicate) : "l"(pointer), "r"((int32_t)(count)) : "memory"); \
    } while (0)
