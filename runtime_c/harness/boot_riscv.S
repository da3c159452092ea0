/* What core_main.c cannot say in C, for RV32. */
    .option arch, +zicsr

.macro function name
    .global \name
    .type \name, @function
\name:
.endm

/* The counting plugin watches for a marker's address. Without it, the marker logs the clock. */
.macro marker name
function \name
#ifdef READ_CLOCK
    csrr t0, minstret
    lw t1, harness_next_reading
    sw t0, 0(t1)
    addi t1, t1, 4
    sw t1, harness_next_reading, t2
#endif
    ret
.endm

    .section .boot, "ax"
    .option push
    .option norelax /* gp is not set yet */
function _start
    la sp, _stack_top
    la gp, __global_pointer$
    la t0, trap
    csrw mtvec, t0
    tail harness_main

    .balign 4
trap:
    la sp, _stack_top
    tail harness_fault

/* QEMU knows a request by these three instructions, uncompressed and within one page. */
    .balign 16
    .option norvc
function harness_semihost
    slli zero, zero, 31
    ebreak
    srai zero, zero, 7
    ret
    .option pop

    .section .text.kept, "ax"
function harness_stack_pointer
    mv a0, sp
    ret

marker harness_begin
marker harness_lap
marker harness_end

function harness_counted_run
    addi sp, sp, -16
    sw ra, 12(sp)
    jal harness_begin
    jal harness_run
    jal harness_end
    mv a0, sp
    lw ra, 12(sp)
    addi sp, sp, 16
    ret

#ifdef READ_CLOCK
/* Three readings: nothing between the first two, then CALIBRATION_INSTRUCTIONS, an odd number. */
function harness_calibrate_clock
    mv a2, ra
    li a1, CALIBRATION_INSTRUCTIONS / 2
    jal harness_lap
    jal harness_lap
    mv a0, a1
1:  addi a0, a0, -1
    bnez a0, 1b
    jal harness_lap
    jr a2
#endif
