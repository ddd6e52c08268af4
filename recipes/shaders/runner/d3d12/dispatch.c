#include "dispatch.h"

#include <string.h>

// A buffer that the shader uses. Its index among them is that of its root parameter.
typedef struct {
    Buffer *buffer;
    View view;
    UINT slot;
    UINT64 size;
    ID3D12Resource *resource, *readback;
} Binding;

static bool is_written(const Binding *it) {
    return it->view >= WRITE_TYPED;
}

static bool is_typed(const Binding *it) {
    return it->view == READ_TYPED || it->view == WRITE_TYPED;
}

// Any other is bound by its address alone, and the shader knows how its elements lie.
static bool needs_descriptor(const Binding *it) {
    bool is_structured = it->view == READ_STRUCTURED || it->view == WRITE_STRUCTURED;
    return is_typed(it) || (is_structured && it->buffer->stride);
}

static ID3D12RootSignature *root_signature(const Device *device, const Binding *all, UINT count) {
    D3D12_ROOT_PARAMETER parameters[MAX_BUFFERS] = {};
    D3D12_DESCRIPTOR_RANGE ranges[MAX_BUFFERS];
    for (UINT i = 0; i < count; i++) {
        const Binding *it = &all[i];
        if (needs_descriptor(it)) {
            ranges[i] = (D3D12_DESCRIPTOR_RANGE){
                .RangeType = is_written(it) ? D3D12_DESCRIPTOR_RANGE_TYPE_UAV
                                            : D3D12_DESCRIPTOR_RANGE_TYPE_SRV,
                .NumDescriptors = 1,
                .BaseShaderRegister = it->slot};
            parameters[i].ParameterType = D3D12_ROOT_PARAMETER_TYPE_DESCRIPTOR_TABLE;
            parameters[i].DescriptorTable = (D3D12_ROOT_DESCRIPTOR_TABLE){1, &ranges[i]};
        } else {
            parameters[i].ParameterType = it->view == CONSTANTS ? D3D12_ROOT_PARAMETER_TYPE_CBV
                                          : is_written(it)      ? D3D12_ROOT_PARAMETER_TYPE_UAV
                                                                : D3D12_ROOT_PARAMETER_TYPE_SRV;
            parameters[i].Descriptor.ShaderRegister = it->slot;
        }
    }
    D3D12_ROOT_SIGNATURE_DESC about = {.NumParameters = count, .pParameters = parameters};
    ID3DBlob *blob;
    D3D_CHECK(device->serialize_root_signature(&about, D3D_ROOT_SIGNATURE_VERSION_1_0, &blob, NULL));
    ID3D12RootSignature *signature;
    D3D_CHECK(ID3D12Device_CreateRootSignature(device->handle, 0, ID3D10Blob_GetBufferPointer(blob),
                                               ID3D10Blob_GetBufferSize(blob),
                                               &IID_ID3D12RootSignature, (void **)&signature));
    return signature;
}

static ID3D12Resource *new_buffer(ID3D12Device *device, UINT64 size, D3D12_HEAP_TYPE heap) {
    D3D12_RESOURCE_DESC about = {
        .Dimension = D3D12_RESOURCE_DIMENSION_BUFFER,
        .Width = (size + 255) & ~255ull, // constants are read in blocks of this size
        .Height = 1,
        .DepthOrArraySize = 1,
        .MipLevels = 1,
        .SampleDesc.Count = 1,
        .Layout = D3D12_TEXTURE_LAYOUT_ROW_MAJOR,
        .Flags = heap == D3D12_HEAP_TYPE_DEFAULT ? D3D12_RESOURCE_FLAG_ALLOW_UNORDERED_ACCESS : 0};
    D3D12_RESOURCE_STATES state = heap == D3D12_HEAP_TYPE_UPLOAD     ? D3D12_RESOURCE_STATE_GENERIC_READ
                                  : heap == D3D12_HEAP_TYPE_READBACK ? D3D12_RESOURCE_STATE_COPY_DEST
                                                                     : D3D12_RESOURCE_STATE_COMMON;
    ID3D12Resource *resource;
    D3D_CHECK(ID3D12Device_CreateCommittedResource(device, &(D3D12_HEAP_PROPERTIES){.Type = heap}, 0,
                                                   &about, state, NULL, &IID_ID3D12Resource,
                                                   (void **)&resource));
    return resource;
}

static void *mapped(ID3D12Resource *resource) {
    void *bytes;
    D3D_CHECK(ID3D12Resource_Map(resource, 0, NULL, &bytes));
    return bytes;
}

static void transition(ID3D12GraphicsCommandList *list, const Binding *it, D3D12_RESOURCE_STATES from,
                       D3D12_RESOURCE_STATES to) {
    D3D12_RESOURCE_BARRIER barrier = {.Transition = {it->resource, 0, from, to}};
    ID3D12GraphicsCommandList_ResourceBarrier(list, 1, &barrier);
}

static D3D12_RESOURCE_STATES state_in_shader(const Binding *it) {
    return it->view == CONSTANTS ? D3D12_RESOURCE_STATE_VERTEX_AND_CONSTANT_BUFFER
           : is_written(it)      ? D3D12_RESOURCE_STATE_UNORDERED_ACCESS
                                 : D3D12_RESOURCE_STATE_NON_PIXEL_SHADER_RESOURCE;
}

static void upload(ID3D12Device *device, ID3D12GraphicsCommandList *list, Binding *it) {
    ID3D12Resource *source = new_buffer(device, it->size, D3D12_HEAP_TYPE_UPLOAD);
    memcpy(mapped(source), it->buffer->values.bytes, it->size);
    ID3D12Resource_Unmap(source, 0, NULL);
    it->resource = new_buffer(device, it->size, D3D12_HEAP_TYPE_DEFAULT);
    transition(list, it, D3D12_RESOURCE_STATE_COMMON, D3D12_RESOURCE_STATE_COPY_DEST);
    ID3D12GraphicsCommandList_CopyBufferRegion(list, it->resource, 0, source, 0, it->size);
    transition(list, it, D3D12_RESOURCE_STATE_COPY_DEST, state_in_shader(it));
}

static void write_descriptor(ID3D12Device *device, const Binding *it, D3D12_CPU_DESCRIPTOR_HANDLE at) {
    const DXGI_FORMAT formats[] = {[SIGNED] = DXGI_FORMAT_R32_SINT,
                                   [UNSIGNED] = DXGI_FORMAT_R32_UINT,
                                   [FLOATING] = DXGI_FORMAT_R32_FLOAT};
    DXGI_FORMAT format = is_typed(it) ? formats[it->buffer->type->kind] : DXGI_FORMAT_UNKNOWN;
    UINT stride = is_typed(it) ? 0 : it->buffer->stride;
    UINT count = is_typed(it) ? it->buffer->values.count : it->size / stride;
    if (is_written(it)) {
        D3D12_UNORDERED_ACCESS_VIEW_DESC view = {
            .Format = format,
            .ViewDimension = D3D12_UAV_DIMENSION_BUFFER,
            .Buffer = {.NumElements = count, .StructureByteStride = stride}};
        ID3D12Device_CreateUnorderedAccessView(device, it->resource, NULL, &view, at);
    } else {
        D3D12_SHADER_RESOURCE_VIEW_DESC view = {
            .Format = format,
            .ViewDimension = D3D12_SRV_DIMENSION_BUFFER,
            .Shader4ComponentMapping = D3D12_DEFAULT_SHADER_4_COMPONENT_MAPPING,
            .Buffer = {.NumElements = count, .StructureByteStride = stride}};
        ID3D12Device_CreateShaderResourceView(device, it->resource, &view, at);
    }
}

static void bind_all(ID3D12Device *device, ID3D12GraphicsCommandList *list, const Binding *all, UINT count) {
    D3D12_DESCRIPTOR_HEAP_DESC about = {.Type = D3D12_DESCRIPTOR_HEAP_TYPE_CBV_SRV_UAV,
                                        .NumDescriptors = MAX_BUFFERS,
                                        .Flags = D3D12_DESCRIPTOR_HEAP_FLAG_SHADER_VISIBLE};
    ID3D12DescriptorHeap *heap;
    D3D_CHECK(ID3D12Device_CreateDescriptorHeap(device, &about, &IID_ID3D12DescriptorHeap, (void **)&heap));
    ID3D12GraphicsCommandList_SetDescriptorHeaps(list, 1, &heap);
    D3D12_CPU_DESCRIPTOR_HANDLE on_cpu = ID3D12DescriptorHeap_GetCPUDescriptorHandleForHeapStart(heap);
    D3D12_GPU_DESCRIPTOR_HANDLE on_gpu = ID3D12DescriptorHeap_GetGPUDescriptorHandleForHeapStart(heap);
    UINT step = ID3D12Device_GetDescriptorHandleIncrementSize(device, about.Type);
    for (UINT i = 0; i < count; i++, on_cpu.ptr += step, on_gpu.ptr += step) {
        const Binding *it = &all[i];
        D3D12_GPU_VIRTUAL_ADDRESS address = ID3D12Resource_GetGPUVirtualAddress(it->resource);
        if (needs_descriptor(it)) {
            write_descriptor(device, it, on_cpu);
            ID3D12GraphicsCommandList_SetComputeRootDescriptorTable(list, i, on_gpu);
        } else if (it->view == CONSTANTS) {
            ID3D12GraphicsCommandList_SetComputeRootConstantBufferView(list, i, address);
        } else if (is_written(it)) {
            ID3D12GraphicsCommandList_SetComputeRootUnorderedAccessView(list, i, address);
        } else {
            ID3D12GraphicsCommandList_SetComputeRootShaderResourceView(list, i, address);
        }
    }
}

static void run_to_end(ID3D12Device *device, ID3D12GraphicsCommandList *list) {
    D3D12_COMMAND_QUEUE_DESC about = {.Type = D3D12_COMMAND_LIST_TYPE_DIRECT};
    ID3D12CommandQueue *queue;
    ID3D12Fence *fence;
    D3D_CHECK(ID3D12GraphicsCommandList_Close(list));
    D3D_CHECK(ID3D12Device_CreateCommandQueue(device, &about, &IID_ID3D12CommandQueue, (void **)&queue));
    D3D_CHECK(ID3D12Device_CreateFence(device, 0, 0, &IID_ID3D12Fence, (void **)&fence));
    ID3D12CommandQueue_ExecuteCommandLists(queue, 1, (ID3D12CommandList **)&list);
    D3D_CHECK(ID3D12CommandQueue_Signal(queue, fence, 1));
    // Without an event, this waits.
    D3D_CHECK(ID3D12Fence_SetEventOnCompletion(fence, 1, NULL));
    // A device that has hung signals all its fences.
    D3D_CHECK(ID3D12Device_GetDeviceRemovedReason(device));
}

static UINT find_bindings(const Shader *shader, Job *job, Binding all[MAX_BUFFERS]) {
    UINT count = 0;
    for (UINT slot = 0; slot < MAX_BUFFERS; slot++) {
        if (shader->views[slot] == UNUSED)
            continue;
        if (slot >= job->buffer_count)
            fail("the shader uses register %u, and the job has no buffer for it", slot);
        Buffer *buffer = &job->buffers[slot];
        Binding *it = &all[count++];
        *it = (Binding){.buffer = buffer, .view = shader->views[slot], .slot = slot};
        it->size = buffer->values.count * buffer->type->size;
        if (buffer->kind != (it->view == CONSTANTS ? UNIFORM : is_typed(it) ? TEXEL : STORAGE))
            fail("`%s` is of another kind than the shader's register %u", buffer->name, slot);
    }
    return count;
}

void dispatch(const Device *opened, const Shader *shader, Job *job) {
    ID3D12Device *device = opened->handle;
    Binding all[MAX_BUFFERS];
    UINT count = find_bindings(shader, job, all);

    D3D12_COMPUTE_PIPELINE_STATE_DESC about = {.pRootSignature = root_signature(opened, all, count),
                                               .CS = {shader->bytes, shader->size}};
    ID3D12PipelineState *pipeline;
    ID3D12CommandAllocator *allocator;
    ID3D12GraphicsCommandList *list;
    D3D_CHECK(ID3D12Device_CreateComputePipelineState(device, &about, &IID_ID3D12PipelineState,
                                                      (void **)&pipeline));
    D3D_CHECK(ID3D12Device_CreateCommandAllocator(device, D3D12_COMMAND_LIST_TYPE_DIRECT,
                                                  &IID_ID3D12CommandAllocator, (void **)&allocator));
    D3D_CHECK(ID3D12Device_CreateCommandList(device, 0, D3D12_COMMAND_LIST_TYPE_DIRECT, allocator,
                                             pipeline, &IID_ID3D12GraphicsCommandList, (void **)&list));

    for (Binding *it = all; it < all + count; it++)
        upload(device, list, it);
    ID3D12GraphicsCommandList_SetComputeRootSignature(list, about.pRootSignature);
    bind_all(device, list, all, count);
    ID3D12GraphicsCommandList_Dispatch(list, job->groups[0], job->groups[1], job->groups[2]);
    for (Binding *it = all; it < all + count; it++) {
        it->readback = new_buffer(device, it->size, D3D12_HEAP_TYPE_READBACK);
        transition(list, it, state_in_shader(it), D3D12_RESOURCE_STATE_COPY_SOURCE);
        ID3D12GraphicsCommandList_CopyBufferRegion(list, it->readback, 0, it->resource, 0, it->size);
    }
    run_to_end(device, list);
    for (Binding *it = all; it < all + count; it++)
        memcpy(it->buffer->values.bytes, mapped(it->readback), it->size);
}
