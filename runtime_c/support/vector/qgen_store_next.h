/* Stores, and then moves the pointer on by so many bytes. */
#define QGEN_STORE_NEXT(op, from, pointer, bytes) \
    __asm__ volatile(#op " %q1, [%0], #" #bytes : "+l"(pointer) : "t"(from) : "memory")
