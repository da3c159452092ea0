/* A scalar of 64 bits += the sum of the lanes' products */
#define QGEN_ADD_LONG_DOT(op, scalar, a, b) __asm__(#op " %Q0, %R0, %q1, %q2" : "+r"(scalar) : "t"(a), "t"(b))
