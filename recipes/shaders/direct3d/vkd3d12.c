// The two functions of d3d12.dll that d3drun needs, on top of vkd3d and its first Vulkan device.
// Wine's own d3d12.dll cannot read DXIL, and needs a display.
#define INITGUID
#include <string.h>

#include "vkd3d_private.h"

static HRESULT signal_event(HANDLE event) {
    return SetEvent(event) ? S_OK : E_FAIL;
}

HRESULT WINAPI D3D12CreateDevice(IUnknown *adapter, D3D_FEATURE_LEVEL level, REFIID iid, void **device) {
    struct vkd3d_instance_create_info instance = {.type = VKD3D_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                                  .pfn_signal_event = signal_event,
                                                  .wchar_size = sizeof(WCHAR)};
    struct vkd3d_device_create_info about = {.type = VKD3D_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                             .minimum_feature_level = level,
                                             .instance_create_info = &instance};
    return adapter ? E_INVALIDARG : vkd3d_create_device(&about, iid, device);
}

HRESULT WINAPI D3D12SerializeRootSignature(const D3D12_ROOT_SIGNATURE_DESC *about,
                                           D3D_ROOT_SIGNATURE_VERSION version, ID3DBlob **blob,
                                           ID3DBlob **errors) {
    return vkd3d_serialize_root_signature(about, version, blob, errors);
}

// Gives the Vulkan vendor id of the device, and writes its name.
uint32_t identify(ID3D12Device *device, char name[VK_MAX_PHYSICAL_DEVICE_NAME_SIZE]) {
    VkPhysicalDeviceProperties properties;
    vkd3d_instance_from_device(device)->vk_procs.vkGetPhysicalDeviceProperties(
        vkd3d_get_vk_physical_device(device), &properties);
    strcpy(name, properties.deviceName);
    return properties.vendorID;
}
