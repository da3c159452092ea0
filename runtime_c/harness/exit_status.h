/* How a program under test says what went wrong. qgen/harness/tools.py puts these into words. */
#ifndef QGEN_EXIT_STATUS_H
#define QGEN_EXIT_STATUS_H

enum exit_status {
    STATUS_DONE = 0,
    STATUS_FAULT = 70,
    STATUS_SHORT_READ = 71,
    STATUS_SHORT_WRITE = 72,
    STATUS_STACK_OVERFLOW = 73,
    STATUS_UNALIGNED = 74
};

#endif
