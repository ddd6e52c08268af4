"""Configures lit for one cell of the matrix, which the environment describes.

API       vulkan
COMPILER  dxc, clang or glslang
VENDOR    the Vulkan vendor id of the device to test
ICD       the driver's manifest; if empty, the Vulkan loader looks for drivers itself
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
}


def setting(name: str) -> str:
    if name not in os.environ:
        lit_config.fatal(f"the suite needs {name} in its environment")
    return os.environ[name]


def probe_features(vendor: str) -> set[str]:
    """Asks the device what it can do, and notes the answer in the log."""
    probe = subprocess.run(
        ["vkrun", vendor, "--describe"],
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
if api != "vulkan":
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
if icd := os.environ.get("ICD"):
    config.environment["VK_DRIVER_FILES"] = icd

config.available_features = probe_features(vendor)

# A driver may do anything with invalid SPIR-V, so a module is validated before it runs.
compile_shader = (
    f"{COMPILERS[compiler]} %t/shader.spv %t/shader.hlsl"
    " && spirv-val --target-env vulkan1.3 %t/shader.spv"
)
config.substitutions += [
    ("%compile", compile_shader),
    ("%hlslc", f"{COMPILERS[compiler]} %t/shader.spv"),
    ("%dispatch", f"vkrun {shlex.quote(vendor)} %t/shader.spv"),
]
