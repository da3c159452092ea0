/* to = op(to, a, a number that is part of the instruction) */
#define QGEN_INTO_VI(op, to, a, number) __asm__(#op " %q0, %q1, #" #number : "+t"(to) : "t"(a))
