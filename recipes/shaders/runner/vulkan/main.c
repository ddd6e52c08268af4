// vkrun: runs one SPIR-V compute shader on a Vulkan device and checks its buffers.
#include <stdlib.h>
#include <string.h>

#include "dispatch.h"

static const char USAGE[] = "expected one of\n"
                            "  vkrun VENDOR SHADER.spv JOB   run the shader and check its buffers\n"
                            "  vkrun VENDOR --describe       print the device and its features\n"
                            "where VENDOR is a Vulkan vendor id, such as 0x10de";

static int describe(uint32_t vendor) {
    Device device = device_open(vendor);
    device_describe(&device);
    device_close(&device);
    return EXIT_SUCCESS;
}

static int run(uint32_t vendor, const char *shader_path, const char *job_path) {
    Shader shader = shader_read(shader_path);
    Job job = job_read(job_path);
    Device device = device_open(vendor);
    dispatch(&device, shader, &job);
    device_close(&device);
    job_print(&job);
    return job_check(&job) ? EXIT_SUCCESS : EXIT_MISMATCH;
}

int main(int argc, char **argv) {
    uint32_t vendor;
    if (argc > 2 && scalar_parse(scalar_named("u32"), argv[1], &vendor)) {
        if (argc == 3 && strcmp(argv[2], "--describe") == 0)
            return describe(vendor);
        if (argc == 4)
            return run(vendor, argv[2], argv[3]);
    }
    fail("%s", USAGE);
}
