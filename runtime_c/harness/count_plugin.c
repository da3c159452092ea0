/* A QEMU plugin that counts the instructions of the first run, and estimates their cycles.
 *
 * Arguments: begin=ADDRESS, lap=ADDRESS, end=ADDRESS and, for cycles, timing=NAME.
 * At each lap and at the end it prints "count INSTRUCTIONS CYCLES", both since begin.
 * The addresses are function entries, so each starts a block.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "plugin_api.h"
#include "timing.h"

struct block {
    uint64_t start;
    uint64_t end;
    unsigned instructions;
    unsigned cycles;
    enum transfer first_transfer;
    enum transfer last_transfer;
};

static uint64_t begin_address;
static uint64_t lap_address;
static uint64_t end_address;
static const struct timing *timing;

static enum { WAITING, COUNTING, FINISHED } phase;
static uint64_t total_instructions;
static uint64_t total_cycles;
static const struct block *previous;

static bool is_pipelined(enum transfer before, enum transfer after)
{
    return before != NO_TRANSFER && after == LOAD;
}

static void add_cycles_between(const struct block *before, const struct block *after)
{
    if (after->start != before->end) {
        total_cycles += timing->refill_cycles;
    } else if (is_pipelined(before->last_transfer, after->first_transfer)) {
        total_cycles--;
    }
}

static void on_execution(unsigned cpu, void *context)
{
    const struct block *block = context;

    (void)cpu;
    if (phase == WAITING && block->start == begin_address) {
        phase = COUNTING;
    }
    if (phase != COUNTING) {
        return;
    }
    if (timing != NULL && previous != NULL) {
        add_cycles_between(previous, block);
    }
    if (block->start == lap_address || block->start == end_address) {
        printf("count %" PRIu64 " %" PRIu64 "\n", total_instructions, total_cycles);
    }
    if (block->start == end_address) {
        fflush(stdout);
        phase = FINISHED;
    }
    total_instructions += block->instructions;
    total_cycles += block->cycles;
    previous = block;
}

/* The length comes from the encoding. QEMU 7.2 reports two bytes too many for the last instruction of a page. */
static void append_instruction(struct block *block, const struct qemu_plugin_insn *instruction)
{
    uint8_t bytes[4] = {0};
    unsigned first;
    struct cost cost;

    copy_instruction(bytes, instruction, 2);
    first = bytes[0] | bytes[1] << 8;
    if (is_wide(first)) {
        copy_instruction(bytes, instruction, 4);
    }
    cost = timing->cost(first, bytes[2] | bytes[3] << 8);
    if (block->end == block->start) {
        block->first_transfer = cost.transfer;
    }
    block->cycles += cost.cycles - is_pipelined(block->last_transfer, cost.transfer);
    block->last_transfer = cost.transfer;
    block->end += is_wide(first) ? 4 : 2;
}

static void instrument(struct qemu_plugin_tb *translated)
{
    struct block *block = calloc(1, sizeof *block); /* needed until QEMU exits */

    if (block == NULL) {
        abort();
    }
    block->start = qemu_plugin_tb_vaddr(translated);
    block->end = block->start;
    block->instructions = qemu_plugin_tb_n_insns(translated);
    for (unsigned i = 0; timing != NULL && i < block->instructions; i++) {
        append_instruction(block, qemu_plugin_tb_get_insn(translated, i));
    }
    qemu_plugin_register_vcpu_tb_exec_cb(translated, on_execution, QEMU_PLUGIN_CB_NO_REGS, block);
}

static bool choose_timing(const char *name)
{
    for (size_t i = 0; i < sizeof timings / sizeof timings[0]; i++) {
        if (strcmp(name, timings[i].name) == 0) {
            timing = &timings[i];
        }
    }
    return timing != NULL;
}

static bool parse_argument(const char *argument)
{
    char name[32];

    if (sscanf(argument, "timing=%31s", name) == 1) {
        return choose_timing(name);
    }
    return sscanf(argument, "begin=%" SCNx64, &begin_address) == 1
        || sscanf(argument, "lap=%" SCNx64, &lap_address) == 1
        || sscanf(argument, "end=%" SCNx64, &end_address) == 1;
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv)
{
    (void)info;
    for (int i = 0; i < argc; i++) {
        if (!parse_argument(argv[i])) {
            fprintf(stderr, "count_plugin: bad argument %s\n", argv[i]);
            return -1;
        }
    }
    start_instrumenting(id);
    return 0;
}
