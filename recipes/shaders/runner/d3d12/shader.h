// A compiled shader, and how it sees each of a job's buffers.
#ifndef D3DRUN_SHADER_H
#define D3DRUN_SHADER_H

#include "job.h"

// With the numbers that a DXIL container has for them.
typedef enum {
    UNUSED = 0,
    CONSTANTS = 2,
    READ_TYPED,
    READ_RAW,
    READ_STRUCTURED,
    WRITE_TYPED,
    WRITE_RAW,
    WRITE_STRUCTURED,
} View;

typedef struct {
    unsigned char *bytes;
    size_t size;
    View views[MAX_BUFFERS]; // the index is the register
} Shader;

// Fails if the file is no DXIL container, or has no signature.
Shader shader_read(const char *path);

#endif
