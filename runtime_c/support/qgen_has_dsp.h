/* Whether the Cortex-M4 assembly can be used. Define it as 0 to build the plain C, which gives the same bytes. */
#ifndef QGEN_HAS_DSP
#if defined(__GNUC__) && defined(__thumb2__) && defined(__ARM_FEATURE_DSP) && defined(__ARM_FEATURE_UNALIGNED) && \
    !defined(__ARM_BIG_ENDIAN)
#define QGEN_HAS_DSP 1
#else
#define QGEN_HAS_DSP 0
#endif
#endif
