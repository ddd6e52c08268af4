// Finds a vendor's Vulkan device, opens it, and says what it can do.
#include "device.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

// The structures point at each other, so this is filled in place and never copied.
typedef struct {
    VkPhysicalDeviceFeatures2 v10;
    VkPhysicalDeviceVulkan11Features v11;
    VkPhysicalDeviceVulkan12Features v12;
    VkPhysicalDeviceVulkan13Features v13;
} Features;

static void query_features(VkPhysicalDevice physical, Features *features) {
    *features = (Features){
        .v10 = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, .pNext = &features->v11},
        .v11 = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES,
                .pNext = &features->v12},
        .v12 = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
                .pNext = &features->v13},
        .v13 = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES},
    };
    vkGetPhysicalDeviceFeatures2(physical, &features->v10);
}

static VkInstance create_instance(void) {
    VkInstanceCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
        .pApplicationInfo = &(VkApplicationInfo){.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                                 .pApplicationName = "vkrun",
                                                 .apiVersion = VK_API_VERSION_1_3},
    };
    VkInstance instance;
    VkResult result = vkCreateInstance(&info, NULL, &instance);
    if (result != VK_SUCCESS)
        fail("no Vulkan driver could be loaded (VkResult %d); VK_LOADER_DEBUG=driver says why",
             (int)result);
    return instance;
}

static VkPhysicalDevice find_physical_device(VkInstance instance, uint32_t vendor) {
    uint32_t count;
    VK_CHECK(vkEnumeratePhysicalDevices(instance, &count, NULL));
    VkPhysicalDevice *all = resize(NULL, count * sizeof *all);
    VK_CHECK(vkEnumeratePhysicalDevices(instance, &count, all));

    VkPhysicalDeviceProperties properties;
    for (uint32_t i = 0; i < count; i++) {
        VkPhysicalDevice physical = all[i];
        vkGetPhysicalDeviceProperties(physical, &properties);
        if (properties.vendorID == vendor && properties.apiVersion >= VK_API_VERSION_1_3) {
            free(all);
            return physical;
        }
    }
    for (uint32_t i = 0; i < count; i++) {
        vkGetPhysicalDeviceProperties(all[i], &properties);
        fprintf(stderr, "vkrun: found %s: vendor %#x, Vulkan %u.%u\n", properties.deviceName,
                properties.vendorID, VK_API_VERSION_MAJOR(properties.apiVersion),
                VK_API_VERSION_MINOR(properties.apiVersion));
    }
    fail("no Vulkan 1.3 device has vendor %#x", vendor);
}

static uint32_t find_compute_family(VkPhysicalDevice physical) {
    VkQueueFamilyProperties families[16];
    uint32_t count = sizeof families / sizeof *families;
    vkGetPhysicalDeviceQueueFamilyProperties(physical, &count, families);
    for (uint32_t i = 0; i < count; i++)
        if (families[i].queueFlags & VK_QUEUE_COMPUTE_BIT)
            return i;
    fail("the device has no compute queue");
}

Device device_open(uint32_t vendor) {
    Device device = {.instance = create_instance()};
    device.physical = find_physical_device(device.instance, vendor);
    device.queue_family = find_compute_family(device.physical);

    Features features;
    query_features(device.physical, &features);
    VkDeviceCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
        .pNext = &features.v10,
        .queueCreateInfoCount = 1,
        .pQueueCreateInfos =
            &(VkDeviceQueueCreateInfo){.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                       .queueFamilyIndex = device.queue_family,
                                       .queueCount = 1,
                                       .pQueuePriorities = &(float){1}},
    };
    VK_CHECK(vkCreateDevice(device.physical, &info, NULL, &device.handle));
    vkGetDeviceQueue(device.handle, device.queue_family, 0, &device.queue);
    return device;
}

static void print_feature(const char *name, bool present) {
    if (present)
        printf("feature %s\n", name);
}

void device_describe(const Device *device) {
    VkPhysicalDeviceVulkan12Properties v12 = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES};
    VkPhysicalDeviceVulkan11Properties v11 = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES, .pNext = &v12};
    VkPhysicalDeviceProperties2 v10 = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                       .pNext = &v11};
    vkGetPhysicalDeviceProperties2(device->physical, &v10);
    printf("device %s\n", v10.properties.deviceName);
    printf("driver %s %s\n", v12.driverName, v12.driverInfo);
    printf("wave-size %u\n", v11.subgroupSize);

    Features has;
    query_features(device->physical, &has);
    print_feature("int16", has.v10.features.shaderInt16 && has.v11.storageBuffer16BitAccess);
    print_feature("float16", has.v12.shaderFloat16);
    print_feature("int64", has.v10.features.shaderInt64);
    print_feature("float64", has.v10.features.shaderFloat64);
    print_feature("int64-atomics", has.v12.shaderBufferInt64Atomics);

    VkSubgroupFeatureFlags waves = v11.subgroupSupportedOperations;
    print_feature("wave-vote", waves & VK_SUBGROUP_FEATURE_VOTE_BIT);
    print_feature("wave-arithmetic", waves & VK_SUBGROUP_FEATURE_ARITHMETIC_BIT);
    print_feature("wave-ballot", waves & VK_SUBGROUP_FEATURE_BALLOT_BIT);
    print_feature("wave-shuffle", waves & VK_SUBGROUP_FEATURE_SHUFFLE_BIT);
}

void device_close(Device *device) {
    vkDestroyDevice(device->handle, NULL);
    vkDestroyInstance(device->instance, NULL);
}
