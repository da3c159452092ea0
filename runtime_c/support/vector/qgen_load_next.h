/* Loads, and then moves the pointer on by so many bytes. */
#define QGEN_LOAD_NEXT(op, to, pointer, bytes) \
    __asm__ volatile(#op " %q0, [%1], #" #bytes : "=t"(to), "+l"(pointer) : : "memory")
