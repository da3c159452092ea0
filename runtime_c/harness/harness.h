/* The contract between the harness and the glue code under test, the same on the host and on the emulator. */
#ifndef QGEN_HARNESS_H
#define QGEN_HARNESS_H

/* The glue defines these. They are called in this order, once and then again until the input is used up. */
void harness_load(void);  /* not counted: reads one sample */
void harness_run(void);   /* counted: one inference */
void harness_store(void); /* not counted: writes the results */

/* The harness defines these. Each may be called from any of the three above. */
void harness_read(void *to, unsigned size);
void harness_write(const void *from, unsigned size);
void harness_lap(void); /* inside harness_run, ends a lap; it costs a call and a return */

#endif
