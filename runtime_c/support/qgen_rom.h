/* The address space of the weights, for compilers that keep flash apart from RAM. */
#ifndef QGEN_ROM
#define QGEN_ROM
#endif
