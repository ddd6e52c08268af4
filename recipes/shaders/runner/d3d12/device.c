#define INITGUID
#include "device.h"

#include <dxgi1_4.h>
#include <stdio.h>
#include <stdlib.h>

enum { MICROSOFT = 0x1414 };

// What vkd3d12.dll exports in the place of DXGI: it gives the vendor's id, and writes the name.
typedef uint32_t (*Identify)(ID3D12Device *device, char name[256]);

static void *function_of(const char *library, const char *name) {
    HMODULE module = LoadLibraryA(library);
    void *function = module ? (void *)GetProcAddress(module, name) : NULL;
    if (!function)
        fail("cannot load %s from %s: error %lu", name, library, GetLastError());
    return function;
}

static IDXGIAdapter1 *find_adapter(uint32_t vendor, char name[256]) {
    // Wine gives any Vulkan device the ids of some vendor's card.
    if (GetProcAddress(GetModuleHandleA("ntdll.dll"), "wine_get_version"))
        fail("no Direct3D 12 device has vendor %#x: this is Wine, and not Windows", vendor);
    HRESULT (*create)(REFIID, void **) = function_of("dxgi.dll", "CreateDXGIFactory1");
    IDXGIFactory4 *factory;
    D3D_CHECK(create(&IID_IDXGIFactory4, (void **)&factory));
    IDXGIAdapter1 *adapter;
    for (UINT i = 0; vendor == MICROSOFT ? i == 0 : true; i++) {
        if (vendor == MICROSOFT)
            D3D_CHECK(IDXGIFactory4_EnumWarpAdapter(factory, &IID_IDXGIAdapter1, (void **)&adapter));
        else if (FAILED(IDXGIFactory4_EnumAdapters1(factory, i, &adapter)))
            break;
        DXGI_ADAPTER_DESC1 about;
        D3D_CHECK(IDXGIAdapter1_GetDesc1(adapter, &about));
        snprintf(name, 256, "%ls", about.Description);
        if (about.VendorId == vendor)
            return adapter;
        fprintf(stderr, "d3drun: found %s: vendor %#x\n", name, about.VendorId);
        IDXGIAdapter1_Release(adapter);
    }
    fail("no Direct3D 12 device has vendor %#x", vendor);
}

Device device_open(uint32_t vendor) {
    const char *own = getenv("D3D12_LIBRARY"), *library = own ? own : "d3d12.dll";
    Device device = {};
    IUnknown *adapter = own ? NULL : (IUnknown *)find_adapter(vendor, device.name);
    device.serialize_root_signature = function_of(library, "D3D12SerializeRootSignature");
    PFN_D3D12_CREATE_DEVICE create = function_of(library, "D3D12CreateDevice");
    D3D_CHECK(create(adapter, D3D_FEATURE_LEVEL_11_0, &IID_ID3D12Device, (void **)&device.handle));
    if (own && ((Identify)function_of(own, "identify"))(device.handle, device.name) != vendor)
        fail("no Direct3D 12 device has vendor %#x: found %s", vendor, device.name);
    return device;
}

static void print_feature(const char *name, bool present) {
    if (present)
        printf("feature %s\n", name);
}

// A runtime that does not know a question leaves the answer at zero.
#define ASK(device, feature, answer) \
    ID3D12Device_CheckFeatureSupport((device)->handle, feature, &(answer), sizeof(answer))

void device_describe(const Device *device) {
    D3D12_FEATURE_DATA_D3D12_OPTIONS basic = {};
    D3D12_FEATURE_DATA_D3D12_OPTIONS1 waves = {};
    D3D12_FEATURE_DATA_D3D12_OPTIONS4 narrow = {};
    D3D12_FEATURE_DATA_SHADER_MODEL model = {D3D_SHADER_MODEL_6_6};
    ASK(device, D3D12_FEATURE_D3D12_OPTIONS, basic);
    ASK(device, D3D12_FEATURE_D3D12_OPTIONS1, waves);
    ASK(device, D3D12_FEATURE_D3D12_OPTIONS4, narrow);
    bool has_6_6 = SUCCEEDED(ASK(device, D3D12_FEATURE_SHADER_MODEL, model)) &&
                   model.HighestShaderModel >= D3D_SHADER_MODEL_6_6;
    printf("device %s\n", device->name);
    printf("wave-size %u\n", waves.WaveLaneCountMin);
    print_feature("shader-model-6.6", has_6_6);
    print_feature("int16", narrow.Native16BitShaderOpsSupported);
    print_feature("float16", narrow.Native16BitShaderOpsSupported);
    print_feature("int64", waves.Int64ShaderOps);
    print_feature("float64", basic.DoublePrecisionFloatShaderOps);
    print_feature("int64-atomics", waves.Int64ShaderOps && has_6_6);
    print_feature("wave-vote", waves.WaveOps);
    print_feature("wave-arithmetic", waves.WaveOps);
    print_feature("wave-ballot", waves.WaveOps);
    print_feature("wave-shuffle", waves.WaveOps);
}
