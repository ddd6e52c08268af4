// Runs a compute shader over a job's buffers.
#ifndef D3DRUN_DISPATCH_H
#define D3DRUN_DISPATCH_H

#include "device.h"
#include "shader.h"

// Replaces the buffers' values with what the shader left in them. The process ends soon after, so
// nothing is released.
void dispatch(const Device *device, const Shader *shader, Job *job);

#endif
