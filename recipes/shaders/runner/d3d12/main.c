// d3drun: runs one DXIL compute shader on a Direct3D 12 device and checks its buffers.
#include <stdlib.h>
#include <string.h>

#include "dispatch.h"

static const char USAGE[] = "expected one of\n"
                            "  d3drun VENDOR SHADER JOB   run the shader and check its buffers\n"
                            "  d3drun VENDOR --describe   print the device and its features\n"
                            "where VENDOR is a vendor's id, such as 0x10de, or 0x1414 for WARP";

static int run(uint32_t vendor, const char *shader_path, const char *job_path) {
    Shader shader = shader_read(shader_path);
    Job job = job_read(job_path);
    Device device = device_open(vendor);
    dispatch(&device, &shader, &job);
    job_print(&job);
    return job_check(&job) ? EXIT_SUCCESS : EXIT_MISMATCH;
}

int main(int argc, char **argv) {
    uint32_t vendor;
    if (argc > 2 && scalar_parse(scalar_named("u32"), argv[1], &vendor)) {
        if (argc == 3 && strcmp(argv[2], "--describe") == 0) {
            Device device = device_open(vendor);
            device_describe(&device);
            return EXIT_SUCCESS;
        }
        if (argc == 4)
            return run(vendor, argv[2], argv[3]);
    }
    fail("%s", USAGE);
}
