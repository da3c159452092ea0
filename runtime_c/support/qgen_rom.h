/* The address space of the weights, for compilers that keep flash apart from RAM. */
#ifndef QGEN_ROM
#if defined(__AVR__) && defined(__FLASH) && !defined(__STRICT_ANSI__)
#define QGEN_ROM __flash
#else
#define QGEN_ROM
#endif
#endif
