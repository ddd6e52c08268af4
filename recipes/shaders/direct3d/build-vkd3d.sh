#!/bin/bash
# Builds the copy of vkd3d in Wine's source, with its DXIL reader switched on, as vkd3d12.dll.
set -euo pipefail

src=/in/wine/libs/vkd3d
mkdir -p include/wine /out/usr/local/bin
ln -s /in/wine/include/wine/{list.h,rbtree.h} include/wine
echo '#include <vulkan/vulkan.h>' > include/wine/vulkan.h
for name in hlsl preproc; do
    bison -d -o "$name.tab.c" "$src/libs/vkd3d-shader/$name.y"
    flex -o "$name.yy.c" "$src/libs/vkd3d-shader/$name.l"
done

# The last definition keeps out a header of MinGW's that vkd3d's own settings would break.
flags=(-w -O0 -DVKD3D_SHADER_UNSUPPORTED_DXIL -DLIBVKD3D_SOURCE -DLIBVKD3D_SHADER_SOURCE -D__D3DX9MATH_INL__
    -I. -Iinclude -I/in/direct3d/include -I"$src"/{.,include,include/private,libs/vkd3d,libs/vkd3d-shader} -I/in/vulkan)
# shellcheck disable=SC2086 # CC is a command with its options
printf '%s\n' ./*.c "$src"/libs/vkd3d{,-common,-shader}/*.c /in/direct3d/vkd3d12.c |
    xargs -n 1 -P "$FRIT_JOBS" $CC "${flags[@]}" -c
printf '%s\n' EXPORTS D3D12CreateDevice D3D12SerializeRootSignature identify > exports.def
$CC -shared -static ./*.o exports.def -luuid -ldxguid -o /out/usr/local/bin/vkd3d12.dll
