/* Reads only the first `count` lanes. The others are 0. */
#define QGEN_LOAD_SOME(op, bits, to, pointer, count) QGEN_SOME(op, bits, "=t", to, pointer, count)
