// Finds a vendor's Vulkan device, opens it, and says what it can do.
#ifndef VKRUN_DEVICE_H
#define VKRUN_DEVICE_H

#include <vulkan/vulkan.h>

#include "fail.h"

#define VK_CHECK(call)                                           \
    do {                                                         \
        VkResult result = (call);                                \
        if (result != VK_SUCCESS)                                \
            fail("%s returned VkResult %d", #call, (int)result); \
    } while (0)

typedef struct {
    VkInstance instance;
    VkPhysicalDevice physical;
    VkDevice handle;
    uint32_t queue_family;
    VkQueue queue;
} Device;

// Opens the first device with this vendor id, with all its features on. It never falls back
// to another vendor's device, or a software driver could pass a GPU's tests for it.
Device device_open(uint32_t vendor);

// Prints `KEY VALUE` lines: device, driver, wave-size, and a `feature` line for each feature.
void device_describe(const Device *device);

void device_close(Device *device);

#endif
