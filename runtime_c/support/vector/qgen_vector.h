/* A Helium register. Each macro on it is one instruction, and the compiler only hands out the registers. */
#if QGEN_HELIUM
typedef int32_t qgen_vector __attribute__((vector_size(16)));
#endif
