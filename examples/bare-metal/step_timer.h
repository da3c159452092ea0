/* Times each step of the model with the DWT cycle counter of a Cortex-M3 or later. */
#ifndef STEP_TIMER_H
#define STEP_TIMER_H

#include <stdint.h>

void step_timer_start(void);

/* Of the last run. QEMU has no such counter, and gives 0. */
uint32_t step_timer_cycles(int step);

#endif
