/* scalar = op(scalar, all lanes of a) */
#define QGEN_REDUCE(op, scalar, a) __asm__(#op " %0, %q1" : "+Te"(scalar) : "t"(a))
