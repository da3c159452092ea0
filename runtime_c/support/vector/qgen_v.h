/* to = op(a) */
#define QGEN_V(op, to, a) __asm__(#op " %q0, %q1" : "=t"(to) : "t"(a))
