#!/bin/bash
# Makes Wine's prefix, small and the same each time, and installs it with the programs that use it.
set -euo pipefail

share=/usr/local/share/wine
built_in=/usr/lib/x86_64-linux-gnu/wine/x86_64-windows
export WINEPREFIX=/out$share/prefix WINELOADER=/usr/lib/wine/wine64 WINEDEBUG=-all XDG_RUNTIME_DIR=/tmp
export WINEDLLOVERRIDES='mscoree,mshtml,winedbg.exe='

install -D -t /out/usr/local/bin /in/files/{run-windows,start-wine}
install -D -t "/out$share" /in/launcher/launcher.exe
"$WINELOADER" wineboot --init
/usr/lib/wine/wineserver64 --wait
cd "$WINEPREFIX"

# Nearly all of a prefix is copies of Wine's own DLLs.
find drive_c -type f | while read -r copy; do
    if cmp -s "$copy" "$built_in/${copy##*/}"; then
        ln -sf "$built_in/${copy##*/}" "$copy"
    fi
done
# A step gets a copy of the prefix, and only a link to this part of it.
mv drive_c/windows "/out$share/windows"
ln -s "$share/windows" drive_c/windows
find dosdevices -mindepth 1 ! -name '[cz]:' -delete
echo disable > .update-timestamp
# It names the random folder of the server that has just ended.
rm wineserver

# Out go the times of keys, and the keys that describe this machine or hold random ids.
for hive in *.reg; do
    awk -v RS= -v ORS='\n\n' '
        /^\[System\\\\(Mounted|[A-Za-z0-9]*\\\\(Enum|Control\\\\(Class|DeviceClasses|Video|Session Manager\\\\Environment)))/ { next }
        { print }' "$hive" |
        sed -E '/^#time=/d; s/^(\[.*\]) [0-9]+$/\1/; /^"(MachineGuid|MachineId|InstallDate)"=/d' > /tmp/hive
    mv /tmp/hive "$hive"
done
