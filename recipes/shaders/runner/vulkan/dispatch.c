// Runs a compute shader over a job's buffers.
#include "dispatch.h"

#include <errno.h>
#include <string.h>

static const uint32_t SPIRV_MAGIC = 0x07230203;
static const size_t SPIRV_HEADER_SIZE = 20;
static const uint64_t TIME_LIMIT_SECONDS = 120;

static const struct {
    VkBufferUsageFlags usage;
    VkDescriptorType descriptor;
} KINDS[] = {
    [STORAGE] = {VK_BUFFER_USAGE_STORAGE_BUFFER_BIT, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER},
    [UNIFORM] = {VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT, VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER},
    [TEXEL] = {VK_BUFFER_USAGE_STORAGE_TEXEL_BUFFER_BIT, VK_DESCRIPTOR_TYPE_STORAGE_TEXEL_BUFFER},
};

static const VkFormat TEXEL_FORMATS[] = {
    [SIGNED] = VK_FORMAT_R32_SINT,
    [UNSIGNED] = VK_FORMAT_R32_UINT,
    [FLOATING] = VK_FORMAT_R32_SFLOAT,
};

typedef struct {
    VkBuffer handle;
    VkDeviceMemory memory;
    VkBufferView view; // only for texel buffers
    void *mapped;
    size_t size;
} DeviceBuffer;

typedef struct {
    VkDescriptorSetLayout layout;
    VkDescriptorPool pool;
    VkDescriptorSet set;
} Descriptors;

typedef struct {
    VkPipelineLayout layout;
    VkPipeline handle;
} Pipeline;

Shader shader_read(const char *path) {
    FILE *file = fopen(path, "rb");
    if (!file)
        fail("cannot read %s: %s", path, strerror(errno));
    Shader shader = {0};
    for (size_t capacity = 4096; !feof(file); capacity *= 2) {
        shader.words = resize(shader.words, capacity);
        shader.size += fread((char *)shader.words + shader.size, 1, capacity - shader.size, file);
        if (ferror(file))
            fail("cannot read %s: %s", path, strerror(errno));
    }
    fclose(file);
    if (shader.size < SPIRV_HEADER_SIZE || shader.size % 4 != 0 || shader.words[0] != SPIRV_MAGIC)
        fail("%s is not SPIR-V", path);
    return shader;
}

// Vulkan promises such a type for every buffer, so nothing needs a staging copy.
static uint32_t find_shared_memory(const Device *device, uint32_t allowed_types) {
    const VkMemoryPropertyFlags shared =
        VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    VkPhysicalDeviceMemoryProperties memory;
    vkGetPhysicalDeviceMemoryProperties(device->physical, &memory);
    for (uint32_t i = 0; i < memory.memoryTypeCount; i++)
        if ((allowed_types >> i & 1) && (memory.memoryTypes[i].propertyFlags & shared) == shared)
            return i;
    fail("the device has no memory that the host can map");
}

static DeviceBuffer upload(const Device *device, const Buffer *source) {
    DeviceBuffer buffer = {.size = source->values.count * source->type->size};
    VkBufferCreateInfo info = {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                               .size = buffer.size,
                               .usage = KINDS[source->kind].usage};
    VK_CHECK(vkCreateBuffer(device->handle, &info, NULL, &buffer.handle));

    VkMemoryRequirements needs;
    vkGetBufferMemoryRequirements(device->handle, buffer.handle, &needs);
    VkMemoryAllocateInfo allocation = {
        .sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
        .allocationSize = needs.size,
        .memoryTypeIndex = find_shared_memory(device, needs.memoryTypeBits)};
    VK_CHECK(vkAllocateMemory(device->handle, &allocation, NULL, &buffer.memory));
    VK_CHECK(vkBindBufferMemory(device->handle, buffer.handle, buffer.memory, 0));
    VK_CHECK(vkMapMemory(device->handle, buffer.memory, 0, VK_WHOLE_SIZE, 0, &buffer.mapped));
    memcpy(buffer.mapped, source->values.bytes, buffer.size);

    if (source->kind == TEXEL) {
        VkBufferViewCreateInfo view = {.sType = VK_STRUCTURE_TYPE_BUFFER_VIEW_CREATE_INFO,
                                       .buffer = buffer.handle,
                                       .format = TEXEL_FORMATS[source->type->kind],
                                       .range = VK_WHOLE_SIZE};
        VK_CHECK(vkCreateBufferView(device->handle, &view, NULL, &buffer.view));
    }
    return buffer;
}

static Descriptors allocate_descriptors(VkDevice device, const Job *job) {
    VkDescriptorSetLayoutBinding bindings[MAX_BUFFERS];
    VkDescriptorPoolSize sizes[MAX_BUFFERS];
    for (uint32_t i = 0; i < job->buffer_count; i++) {
        VkDescriptorType type = KINDS[job->buffers[i].kind].descriptor;
        bindings[i] = (VkDescriptorSetLayoutBinding){.binding = i,
                                                     .descriptorType = type,
                                                     .descriptorCount = 1,
                                                     .stageFlags = VK_SHADER_STAGE_COMPUTE_BIT};
        sizes[i] = (VkDescriptorPoolSize){.type = type, .descriptorCount = 1};
    }

    Descriptors descriptors;
    VkDescriptorSetLayoutCreateInfo layout = {
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
        .bindingCount = job->buffer_count,
        .pBindings = bindings};
    VK_CHECK(vkCreateDescriptorSetLayout(device, &layout, NULL, &descriptors.layout));
    VkDescriptorPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                       .maxSets = 1,
                                       .poolSizeCount = job->buffer_count,
                                       .pPoolSizes = sizes};
    VK_CHECK(vkCreateDescriptorPool(device, &pool, NULL, &descriptors.pool));
    VkDescriptorSetAllocateInfo set = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
                                       .descriptorPool = descriptors.pool,
                                       .descriptorSetCount = 1,
                                       .pSetLayouts = &descriptors.layout};
    VK_CHECK(vkAllocateDescriptorSets(device, &set, &descriptors.set));
    return descriptors;
}

static void bind(VkDevice device, VkDescriptorSet set, uint32_t binding, BufferKind kind,
                 const DeviceBuffer *buffer) {
    VkWriteDescriptorSet write = {
        .sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
        .dstSet = set,
        .dstBinding = binding,
        .descriptorCount = 1,
        .descriptorType = KINDS[kind].descriptor,
        .pBufferInfo = &(VkDescriptorBufferInfo){.buffer = buffer->handle, .range = VK_WHOLE_SIZE},
        .pTexelBufferView = &buffer->view,
    };
    vkUpdateDescriptorSets(device, 1, &write, 0, NULL);
}

static Pipeline create_pipeline(VkDevice device, Shader shader, VkDescriptorSetLayout set_layout) {
    Pipeline pipeline;
    VkPipelineLayoutCreateInfo layout = {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                         .setLayoutCount = 1,
                                         .pSetLayouts = &set_layout};
    VK_CHECK(vkCreatePipelineLayout(device, &layout, NULL, &pipeline.layout));

    VkShaderModule module;
    VkShaderModuleCreateInfo code = {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                     .codeSize = shader.size,
                                     .pCode = shader.words};
    VK_CHECK(vkCreateShaderModule(device, &code, NULL, &module));
    VkComputePipelineCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                  .module = module,
                  .pName = "main"},
        .layout = pipeline.layout,
    };
    VK_CHECK(vkCreateComputePipelines(device, VK_NULL_HANDLE, 1, &info, NULL, &pipeline.handle));
    vkDestroyShaderModule(device, module, NULL);
    return pipeline;
}

static void record(VkCommandBuffer commands, Pipeline pipeline, VkDescriptorSet set,
                   const uint32_t groups[3]) {
    VkCommandBufferBeginInfo begin = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    VK_CHECK(vkBeginCommandBuffer(commands, &begin));
    vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline.handle);
    vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline.layout, 0, 1, &set,
                            0, NULL);
    vkCmdDispatch(commands, groups[0], groups[1], groups[2]);

    // A fence alone does not make the shader's writes visible to the host.
    VkMemoryBarrier barrier = {.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                               .srcAccessMask = VK_ACCESS_SHADER_WRITE_BIT,
                               .dstAccessMask = VK_ACCESS_HOST_READ_BIT};
    vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_PIPELINE_STAGE_HOST_BIT,
                         0, 1, &barrier, 0, NULL, 0, NULL);
    VK_CHECK(vkEndCommandBuffer(commands));
}

static void submit_and_wait(const Device *device, VkCommandBuffer commands) {
    VkFence fence;
    VkFenceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    VK_CHECK(vkCreateFence(device->handle, &info, NULL, &fence));
    VkSubmitInfo submit = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                           .commandBufferCount = 1,
                           .pCommandBuffers = &commands};
    VK_CHECK(vkQueueSubmit(device->queue, 1, &submit, fence));
    VK_CHECK(vkWaitForFences(device->handle, 1, &fence, VK_TRUE, TIME_LIMIT_SECONDS * 1000000000));
    vkDestroyFence(device->handle, fence, NULL);
}

static void run(const Device *device, Pipeline pipeline, VkDescriptorSet set,
                const uint32_t groups[3]) {
    VkCommandPool pool;
    VkCommandPoolCreateInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                    .queueFamilyIndex = device->queue_family};
    VK_CHECK(vkCreateCommandPool(device->handle, &info, NULL, &pool));
    VkCommandBuffer commands;
    VkCommandBufferAllocateInfo allocation = {
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
        .commandPool = pool,
        .level = VK_COMMAND_BUFFER_LEVEL_PRIMARY,
        .commandBufferCount = 1};
    VK_CHECK(vkAllocateCommandBuffers(device->handle, &allocation, &commands));
    record(commands, pipeline, set, groups);
    submit_and_wait(device, commands);
    vkDestroyCommandPool(device->handle, pool, NULL);
}

void dispatch(const Device *device, Shader shader, Job *job) {
    Descriptors descriptors = allocate_descriptors(device->handle, job);
    DeviceBuffer buffers[MAX_BUFFERS];
    for (uint32_t i = 0; i < job->buffer_count; i++) {
        buffers[i] = upload(device, &job->buffers[i]);
        bind(device->handle, descriptors.set, i, job->buffers[i].kind, &buffers[i]);
    }
    Pipeline pipeline = create_pipeline(device->handle, shader, descriptors.layout);

    run(device, pipeline, descriptors.set, job->groups);

    vkDestroyPipeline(device->handle, pipeline.handle, NULL);
    vkDestroyPipelineLayout(device->handle, pipeline.layout, NULL);
    vkDestroyDescriptorPool(device->handle, descriptors.pool, NULL);
    vkDestroyDescriptorSetLayout(device->handle, descriptors.layout, NULL);
    for (uint32_t i = 0; i < job->buffer_count; i++) {
        memcpy(job->buffers[i].values.bytes, buffers[i].mapped, buffers[i].size);
        vkDestroyBufferView(device->handle, buffers[i].view, NULL);
        vkDestroyBuffer(device->handle, buffers[i].handle, NULL);
        vkFreeMemory(device->handle, buffers[i].memory, NULL);
    }
}
