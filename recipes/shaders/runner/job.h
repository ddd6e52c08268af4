// A job: the buffers of one dispatch, and what they must hold afterwards.
#ifndef RUNNER_JOB_H
#define RUNNER_JOB_H

#include <stdint.h>

#include "scalar.h"

enum { MAX_BUFFERS = 8 };

typedef enum { STORAGE, UNIFORM, TEXEL } BufferKind;

typedef struct {
    size_t count;
    unsigned char *bytes;
} Values;

typedef struct {
    char *name;
    BufferKind kind;
    const Scalar *type;
    uint32_t stride; // of a structured buffer, in bytes; 0 unless the job states it
    Values values;
    Values expected; // none if the buffer is not checked
} Buffer;

typedef struct {
    Buffer buffers[MAX_BUFFERS]; // the index is the binding
    uint32_t buffer_count;
    uint32_t groups[3];
    double tolerance;
} Job;

// Fails with file and line if the text is wrong.
Job job_read(const char *path);

// Prints every buffer to standard output.
void job_print(const Job *job);

// Reports wrong elements on standard error. True if there are none.
bool job_check(const Job *job);

#endif
