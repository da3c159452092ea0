/* The harness on an emulated core. It uses no libc, so every byte of libc is charged to the code under test.
 *
 * MEASURE_STACK  writes each run's stack depth to stack.bin.
 * READ_CLOCK     writes the clock at each marker of the first run to clock.bin.
 */
#include <stdint.h>

#include "exit_status.h"
#include "harness.h"

/* Linked whether the glue uses it or not, so that it cancels against the empty program. */
#define KEPT __attribute__((noinline, section(".text.kept")))
#define OPEN_FILE(name, mode) ask_host(SYS_OPEN, (uintptr_t)(name), mode, sizeof(name) - 1)

#define APPLICATION_EXIT 0x20026u
#define STACK_PAINT 0xC5A17E3Du
#define STACK_GUARD_WORDS 64

enum semihosting_call { SYS_OPEN = 0x01, SYS_WRITE = 0x05, SYS_READ = 0x06, SYS_FLEN = 0x0C, SYS_EXIT_EXTENDED = 0x20 };
enum open_mode { READ_BINARY = 1, WRITE_BINARY = 5 };

/* From link.ld. */
extern uint32_t _data_load[], _data[], _data_end[], _bss[], _bss_end[], _stack_limit[];

/* From the core's boot_*.S. */
int harness_semihost(int call, const uintptr_t *arguments);
uint32_t *harness_stack_pointer(void);
uint32_t *harness_counted_run(void); /* returns the stack pointer that harness_run started from */
void harness_calibrate_clock(void);

static int input;
static int output;
static unsigned consumed;

KEPT static int ask_host(enum semihosting_call call, uintptr_t first, uintptr_t second, uintptr_t third)
{
    const uintptr_t arguments[3] = {first, second, third};

    return harness_semihost(call, arguments);
}

KEPT static void quit(enum exit_status status)
{
    for (;;) {
        ask_host(SYS_EXIT_EXTENDED, APPLICATION_EXIT, status, 0);
    }
}

KEPT static void write_file(int file, const void *from, unsigned size)
{
    if (ask_host(SYS_WRITE, file, (uintptr_t)from, size) != 0) {
        quit(STATUS_SHORT_WRITE);
    }
}

KEPT void harness_read(void *to, unsigned size)
{
    consumed += size;
    if (ask_host(SYS_READ, input, (uintptr_t)to, size) != 0) {
        quit(STATUS_SHORT_READ);
    }
}

KEPT void harness_write(const void *from, unsigned size)
{
    write_file(output, from, size);
}

KEPT void harness_fault(void)
{
    quit(STATUS_FAULT);
}

#ifdef READ_CLOCK
/* The markers log into the free RAM after the static data. */
uint32_t *harness_next_reading = _bss_end;

KEPT static void save_clock_readings(void)
{
    const unsigned size = (harness_next_reading - _bss_end) * sizeof *_bss_end;

    write_file(OPEN_FILE("clock.bin", WRITE_BINARY), _bss_end, size);
}
#endif

#ifdef MEASURE_STACK
KEPT static void run_on_painted_stack(int stack_depths)
{
    uint32_t *top = harness_stack_pointer();
    volatile uint32_t *word;
    uint32_t depth;

    for (word = _stack_limit; word < top; word++) {
        *word = STACK_PAINT;
    }
    top = harness_counted_run();
    word = _stack_limit;
    while (word < top && *word == STACK_PAINT) {
        word++;
    }
    if (word < _stack_limit + STACK_GUARD_WORDS) {
        quit(STATUS_STACK_OVERFLOW);
    }
    depth = (top - word) * sizeof *word;
    write_file(stack_depths, &depth, sizeof depth);
}
#endif

/* The pointers are volatile so that the loops do not become calls to memcpy and memset. */
KEPT static void initialize_ram(void)
{
    const uint32_t *from = _data_load;
    volatile uint32_t *to;

    for (to = _data; to < _data_end; to++) {
        *to = *from++;
    }
    for (to = _bss; to < _bss_end; to++) {
        *to = 0;
    }
}

KEPT void harness_main(void)
{
    unsigned input_size;
    unsigned before;

    initialize_ram();
    input = OPEN_FILE("input.bin", READ_BINARY);
    output = OPEN_FILE("output.bin", WRITE_BINARY);
    input_size = ask_host(SYS_FLEN, input, 0, 0);
#ifdef MEASURE_STACK
    const int stack_depths = OPEN_FILE("stack.bin", WRITE_BINARY);
#endif
    do {
        before = consumed;
        harness_load();
#ifdef READ_CLOCK
        harness_next_reading = _bss_end; /* laps outside harness_run do not count */
        harness_calibrate_clock();
#endif
#ifdef MEASURE_STACK
        run_on_painted_stack(stack_depths);
#else
        harness_run();
#endif
#ifdef READ_CLOCK
        if (before == 0) {
            save_clock_readings();
        }
#endif
        harness_store();
    } while (consumed > before && consumed < input_size);
    quit(STATUS_DONE);
}
