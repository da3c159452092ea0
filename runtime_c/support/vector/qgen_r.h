/* to = op(scalar) */
#define QGEN_R(op, to, scalar) __asm__(#op " %q0, %1" : "=t"(to) : "r"((int32_t)(scalar)))
