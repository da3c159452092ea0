/* Tests the model on this chip, then classifies one image a step at a time. */
#include <stdio.h>

#include "fashion.h"
#include "step_timer.h"

static fashion_arena arena;

/* Stands in for a camera. The pixels are the last bytes of a binary PGM file. */
static int capture(fashion_input_t *input)
{
    FILE *image = fopen("images/sneaker.pgm", "rb");
    if (!image || fseek(image, -FASHION_INPUT_COUNT, SEEK_END) != 0) {
        return 0;
    }
    for (int i = 0; i < FASHION_INPUT_COUNT; i++) {
        input[i] = (fashion_input_t)(fgetc(image) + FASHION_INPUT_ZERO_POINT);
    }
    return fclose(image) == 0;
}

int main(void)
{
    step_timer_start();
    const int failed = fashion_selftest(&arena);
    if (failed != 0) {
        printf("self-test failed in step %d\n", failed - 1);
        return 1;
    }
    printf("self-test passed\n");

    if (!capture(fashion_input(&arena))) {
        printf("cannot read the image\n");
        return 2;
    }
    for (int step = 0; step < FASHION_STEP_COUNT; step++) {
        fashion_step(&arena, step); /* a super-loop would feed its watchdog between two of these */
        printf("step %d: %lu cycles\n", step, (unsigned long)step_timer_cycles(step));
    }

    const fashion_output_t *scores = fashion_output(&arena);
    int best = 0;
    for (int i = 1; i < FASHION_OUTPUT_COUNT; i++) {
        best = scores[i] > scores[best] ? i : best;
    }
    printf("class %d\n", best);
    return 0;
}
