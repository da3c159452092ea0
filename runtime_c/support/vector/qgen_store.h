/* Stores so many bytes after the pointer. */
#define QGEN_STORE(op, from, pointer, bytes) \
    __asm__ volatile(#op " %q0, [%1, #" #bytes "]" : : "t"(from), "l"(pointer) : "memory")
