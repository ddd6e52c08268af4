"""Configures lit for one cell of the matrix, which the environment describes.

API       vulkan or d3d12
COMPILER  dxc, clang or glslang for Vulkan, and dxcompiler for Direct3D
VENDOR    the vendor id of the device to test
ICD       the driver's manifest, or the DLL that stands for Direct3D; if empty, the host's is used
"""

import os
import shlex
import subprocess
from pathlib import Path
from typing import Any

import lit.formats  # type: ignore[import-not-found]

# lit runs this file with these two names defined.
config: Any = globals()["config"]
lit_config: Any = globals()["lit_config"]

DXC_FLAGS = "-spirv -fspv-target-env=vulkan1.3 -T cs_6_6 -E main -enable-16bit-types -Fo"

# Each command is followed by the output file, then the source.
COMPILERS = {
    "dxc": f"dxc {DXC_FLAGS}",
    "clang": f"clang --driver-mode=dxc {DXC_FLAGS}",
    "glslang": "glslang -D -V --target-env vulkan1.3 -S comp -e main --hlsl-enable-16bit-types -o",
    "dxcompiler": "hlslc -T cs_6_6 -E main -enable-16bit-types",
}
# For each API, its runner, and the variable that chooses a driver.
APIS = {"vulkan": ("vkrun", "VK_DRIVER_FILES"), "d3d12": ("d3drun", "D3D12_LIBRARY")}


def setting(name: str) -> str:
    if name not in os.environ:
        lit_config.fatal(f"the suite needs {name} in its environment")
    return os.environ[name]


def probe_features(runner: str, vendor: str) -> set[str]:
    """Asks the device what it can do, and notes the answer in the log."""
    probe = subprocess.run(
        [runner, vendor, "--describe"],
        env=config.environment,
        capture_output=True,
        text=True,
        check=False,
    )
    if probe.returncode != 0:
        lit_config.fatal(probe.stderr)
    lit_config.note(probe.stdout)
    lines = (line.partition(" ") for line in probe.stdout.splitlines())
    return {value for key, _, value in lines if key == "feature"}


api, compiler, vendor = setting("API"), setting("COMPILER"), setting("VENDOR")
if api not in APIS:
    lit_config.fatal(f"the suite has no runner for {api}")
if compiler not in COMPILERS:
    lit_config.fatal(f"the compiler must be one of {', '.join(COMPILERS)}")

config.name = "shaders"
config.suffixes = [".test"]
config.test_format = lit.formats.ShTest()
config.test_source_root = str(Path(__file__).parent)
config.test_exec_root = str(Path.cwd())

# lit hides most variables from tests, but a device profile may set some for its driver.
# The sandbox has already removed everything of the host's.
config.environment.update(os.environ)
runner, driver_variable = APIS[api]
if icd := os.environ.get("ICD"):
    config.environment[driver_variable] = icd

config.available_features = probe_features(runner, vendor)

hlslc = f"{COMPILERS[compiler]} %t/shader.bin"
if api == "d3d12" and "shader-model-6.6" not in config.available_features:
    hlslc = hlslc.replace("cs_6_6", "cs_6_2")
# A driver may do anything with an invalid module. DXIL was validated when it was signed.
validate = " && spirv-val --target-env vulkan1.3 %t/shader.bin" if api == "vulkan" else ""
config.substitutions += [
    ("%compile", f"{hlslc} %t/shader.hlsl{validate}"),
    ("%hlslc", hlslc),
    ("%dispatch", f"{runner} {shlex.quote(vendor)} %t/shader.bin"),
    ("%runner", runner),
]
