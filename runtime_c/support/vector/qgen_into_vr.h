/* to = op(to, a, scalar) */
#define QGEN_INTO_VR(op, to, a, scalar) __asm__(#op " %q0, %q1, %2" : "+t"(to) : "t"(a), "r"((int32_t)(scalar)))
