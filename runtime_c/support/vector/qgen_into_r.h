/* to = op(to, scalar) */
#define QGEN_INTO_R(op, to, scalar) __asm__(#op " %q0, %1" : "+t"(to) : "r"((int32_t)(scalar)))
