/* A routine that is assembly from end to end has all 14 registers, whatever the compiler's options. */
#ifdef __GNUC__
#define QGEN_ASSEMBLY __attribute__((naked, noinline, no_instrument_function))
#define QGEN_IN_REGISTER __attribute__((unused))
#endif
#ifdef __clang__
#pragma clang diagnostic ignored "-Woverlength-strings"
#endif
