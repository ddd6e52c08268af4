// How the runner gives up.
#ifndef RUNNER_FAIL_H
#define RUNNER_FAIL_H

#include <stddef.h>

enum {
    EXIT_MISMATCH = 1, // the shader ran, and its results are wrong
    EXIT_TROUBLE = 2,  // bad input, or the driver refused
};

// Prints the message and exits with EXIT_TROUBLE.
_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

// realloc that never returns NULL.
void *resize(void *memory, size_t size);

#endif
