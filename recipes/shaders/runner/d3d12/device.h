// Finds a vendor's Direct3D 12 device, opens it, and says what it can do.
#ifndef D3DRUN_DEVICE_H
#define D3DRUN_DEVICE_H

#define COBJMACROS
#define WIDL_C_INLINE_WRAPPERS
#include <d3d12.h>
#include <stdint.h>

#include "fail.h"

#define D3D_CHECK(call)                                               \
    do {                                                              \
        HRESULT result = (call);                                      \
        if (FAILED(result))                                           \
            fail("%s returned %#lx", #call, (unsigned long)result); \
    } while (0)

typedef struct {
    ID3D12Device *handle;
    PFN_D3D12_SERIALIZE_ROOT_SIGNATURE serialize_root_signature;
    char name[256];
} Device;

// Opens the first device with this vendor id; Microsoft's stands for WARP. It never falls back to
// another vendor's. If D3D12_LIBRARY is set, that DLL is Direct3D, and it names its own device.
Device device_open(uint32_t vendor);

// Prints `KEY VALUE` lines: device, wave-size, and a `feature` line for each feature.
void device_describe(const Device *device);

#endif
