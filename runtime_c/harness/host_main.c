/* The harness on the host: reads input.bin and writes output.bin, in the working directory. */
#include <stdio.h>
#include <stdlib.h>

#include "exit_status.h"
#include "harness.h"

static FILE *input;
static FILE *output;

void harness_read(void *to, unsigned size)
{
    if (fread(to, 1, size, input) != size) {
        exit(STATUS_SHORT_READ);
    }
}

void harness_write(const void *from, unsigned size)
{
    if (fwrite(from, 1, size, output) != size) {
        exit(STATUS_SHORT_WRITE);
    }
}

void harness_lap(void)
{
}

int main(void)
{
    long before;

    input = fopen("input.bin", "rb");
    output = fopen("output.bin", "wb");
    if (input == NULL || output == NULL) {
        perror("harness");
        return EXIT_FAILURE;
    }
    do {
        before = ftell(input);
        harness_load();
        harness_run();
        harness_store();
    } while (ftell(input) > before && ungetc(getc(input), input) != EOF);
    return fclose(output) == 0 ? STATUS_DONE : STATUS_SHORT_WRITE;
}
