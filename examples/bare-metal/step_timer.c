#include "step_timer.h"

#include "fashion.h"

#define DEMCR (*(volatile uint32_t *)0xE000EDFCu)
#define DEMCR_TRCENA (1u << 24)
#define DWT_CTRL (*(volatile uint32_t *)0xE0001000u)
#define DWT_CTRL_CYCCNTENA 1u
#define DWT_CYCCNT (*(volatile uint32_t *)0xE0001004u)

static uint32_t cycles[FASHION_STEP_COUNT];

void step_timer_start(void)
{
    DEMCR |= DEMCR_TRCENA;
    DWT_CTRL |= DWT_CTRL_CYCCNTENA;
}

uint32_t step_timer_cycles(int step)
{
    return cycles[step];
}

/* The model calls these two, since it is built with FASHION_HOOKS. */
void fashion_before_step(fashion_arena *arena, int step)
{
    (void)arena;
    cycles[step] = DWT_CYCCNT;
}

void fashion_after_step(fashion_arena *arena, int step)
{
    (void)arena;
    cycles[step] = DWT_CYCCNT - cycles[step];
}
