/* Each lane from its own place in a table. `shift` scales the places to bytes. */
#define QGEN_GATHER(op, to, table, places, shift) \
    __asm__ volatile(#op " %q0, [%1, %q2" shift "]" : "=&t"(to) : "r"(table), "t"(places) : "memory")
