#!/bin/sh
# Copies the programs and drivers of the shader suite to /out, with the libraries that they load.

lib=/usr/lib/x86_64-linux-gnu
python=$(echo /usr/lib/python3.*)
mkdir -p /out/usr/bin /out/usr/lib /out/usr/lib64
for folder in bin lib lib64; do ln -s "usr/$folder" "/out/$folder"; done

cp -R --parents /usr/local/bin /usr/local/lib/lit "$python" /out
find /out -name __pycache__ -prune -exec rm -r {} +
(cd "/out$python" && rm -rf config-* pydoc_data test && cd lib-dynload && rm -f _codecs* _curses* _dbm* _hashlib* _sqlite* _ssl* _*test* readline*)

cp -L --parents /usr/bin/python3 /usr/bin/spirv-val /usr/bin/sed /usr/bin/sh /out
for driver in lvp radeon intel; do
    cp -L --parents "/usr/share/vulkan/icd.d/${driver}_icd.json" "$lib/libvulkan_$driver.so" /out
done
# NVIDIA's driver loads these.
cp -L --parents "$lib/libEGL.so.1" "$lib/libX11.so.6" "$lib/libXext.so.6" "$lib/libdl.so.2" \
    "$lib/libpthread.so.0" "$lib/librt.so.1" /usr/share/libdrm/amdgpu.ids /out

find /out -type f \( -perm -u+x -o -name '*.so*' \) -exec ldd {} + 2> /dev/null \
    | sed -n 's|.*[[:space:]]\(/[^ ]*\) (0x.*|\1|p' | sort -u > needed
while read -r library; do
    [ -e "/out$library" ] || install -D "$library" "/out$library"
done < needed
