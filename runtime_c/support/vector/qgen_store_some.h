/* Writes only the first `count` lanes. */
#define QGEN_STORE_SOME(op, bits, from, pointer, count) QGEN_SOME(op, bits, "+t", from, pointer, count)
