"""Replays an assembly at each optimisation level, and writes every method's size and listing."""

import json
import os
import re
import subprocess
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

IN, OUT = Path(os.environ["FRIT_IN"]), Path(os.environ["FRIT_OUT"])
OPT_LEVELS = {"MinOpts": "1", "FullOpts": "0"}
SETTINGS = {
    "DOTNET_ReadyToRun": "0",  # or precompiled code would leave the JIT nothing to do
    "DOTNET_TieredCompilation": "0",
    "DOTNET_JitDisasm": "*",
    "DOTNET_JitDisasmDiffable": "1",
    "DOTNET_EnableDiagnostics": "0",
    # A collection would wake the finaliser thread, whose listings would mix with the others.
    "DOTNET_GCgen0size": "0x20000000",
}
LISTING = re.compile(
    r"^; Assembly listing for method (?P<name>[^(\n]+)[^\n]+\n; Emitting[^\n]+\n"
    r"(?P<text>.*?^; Total bytes of code (?P<size>\d+))",
    re.MULTILINE | re.DOTALL,
)


def replay(opt: str) -> Iterator[re.Match[str]]:
    """The listings of the assembly's own methods; the JIT also compiles the driver and libraries."""
    dump = Path(f"{opt}.txt")
    settings = SETTINGS | {"DOTNET_JITMinOpts": OPT_LEVELS[opt], "DOTNET_JitStdOutFile": str(dump)}
    command = [IN / "dotnet/dotnet", IN / "driver/Replay.dll", IN / "assembly.dll"]
    driver = subprocess.run(
        command, env=os.environ | settings, check=True, stdout=subprocess.PIPE, text=True
    )
    types = set(driver.stdout.splitlines())
    return (
        m for m in LISTING.finditer(dump.read_text("utf-8")) if m["name"].split(":")[0] in types
    )


def main() -> None:
    with (OUT / "metrics.jsonl").open("w", newline="") as metrics:
        for opt in OPT_LEVELS:
            (OUT / opt).mkdir()
            seen: Counter[str] = Counter()
            for number, method in enumerate(replay(opt)):
                if "; Assembly listing" in method["text"]:
                    raise RuntimeError(f"two threads wrote the listing of {method['name']}")
                # Releases spell signatures differently, so overloads are told apart by their order.
                name = method["name"]
                seen[name] += 1
                if seen[name] > 1:
                    name += f" #{seen[name]}"
                path = f"{opt}/{number}.asm"
                listing = re.sub(r" +$", "", method["text"], flags=re.MULTILINE) + "\n"
                (OUT / path).write_bytes(listing.encode())
                size = int(method["size"])
                row = {"name": name, "metric": "code_size", "value": size, "unit": "bytes"}
                print(json.dumps(row | {"tags": {"opt": opt}, "listing": path}), file=metrics)


if __name__ == "__main__":
    main()
