// Runs a compute shader over a job's buffers.
#ifndef VKRUN_DISPATCH_H
#define VKRUN_DISPATCH_H

#include "device.h"
#include "job.h"

typedef struct {
    uint32_t *words;
    size_t size; // in bytes
} Shader;

// Fails if the file is not SPIR-V.
Shader shader_read(const char *path);

// Runs the shader's `main`, and replaces the buffers' values with what it left in them.
void dispatch(const Device *device, Shader shader, Job *job);

#endif
