/* Loads from so many bytes after the pointer. */
#define QGEN_LOAD(op, to, pointer, bytes) \
    __asm__ volatile(#op " %q0, [%1, #" #bytes "]" : "=t"(to) : "l"(pointer) : "memory")
