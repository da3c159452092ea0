/* Whether the Helium assembly can be used. Define it as 0 to build the plain C, which gives the same bytes. */
#ifndef QGEN_HAS_HELIUM
#if QGEN_HAS_DSP && defined(__ARM_FEATURE_MVE)
#define QGEN_HAS_HELIUM 1
#else
#define QGEN_HAS_HELIUM 0
#endif
#endif
