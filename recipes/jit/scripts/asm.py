"""Replays a module at each optimisation level, and writes every function's size and listing.

With a function's name and `opt=LEVEL` as arguments, it prints that one listing.
"""

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import capstone  # type: ignore[import-untyped, import-not-found, unused-ignore]

OUT = Path("/out")
OPT_LEVELS = {"MinOpts": "none", "FullOpts": "speed"}
MACHINES = {
    "x86_64": (capstone.CS_ARCH_X86, capstone.CS_MODE_64),
    "aarch64": (capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM),
}
BRANCH = re.compile(r"j[a-z]+|b|b\.[a-z]+|[ct]bn?z|adr")
CALL = re.compile(r"call|bl")
ADDRESS = re.compile(r"#?(0x[0-9a-f]+|\b[0-9])$")
RIP_RELATIVE = re.compile(r"rip [+-] \w+")

Instruction = tuple[int, int, str, str]  # offset, size, mnemonic, operands


def branch_target(mnemonic: str, operands: str) -> int | None:
    address = BRANCH.fullmatch(mnemonic) and ADDRESS.search(operands)
    return int(address[1], 16) if address else None


def listing(instructions: list[Instruction], callees: dict[int, str]) -> str:
    """Prints names in place of offsets, or one changed instruction would alter all later lines."""
    targets = [branch_target(mnemonic, operands) for _, _, mnemonic, operands in instructions]
    labels = {
        offset: f"L{n}" for n, offset in enumerate(sorted({t for t in targets if t is not None}))
    }
    lines = []
    for (offset, size, mnemonic, operands), target in zip(instructions, targets):
        if offset in labels:
            lines.append(f"{labels[offset]}:")
        if target is not None:
            operands = ADDRESS.sub(labels[target], operands)
        elif CALL.fullmatch(mnemonic):
            relocated = (callees[at] for at in range(offset, offset + size) if at in callees)
            operands = next(relocated, operands)
        elif "rip" in operands:
            operands = RIP_RELATIVE.sub("rip + data", operands)
        lines.append(f"    {mnemonic:8} {operands}".rstrip())
    return "\n".join(lines) + "\n"


def replay(opt: str, *only: str) -> Iterator[tuple[str, int, str]]:
    """Each function's name, size and listing."""
    triple = os.environ["TRIPLE"]
    disassembler = capstone.Cs(*MACHINES[triple.split("-")[0]])
    disassembler.skipdata = True  # Constants and jump tables lie among the instructions.
    command = ["/in/replay", "/in/module.wasm", triple, OPT_LEVELS[opt], "code", *only]
    for line in subprocess.check_output(command, text=True).split("\n")[:-1]:
        name, digits, *calls = line.split("\t")
        code = bytes.fromhex(digits)
        callees = {int(at): callee for at, _, callee in (c.partition("=") for c in calls)}
        text = listing(list(disassembler.disasm_lite(code, 0)), callees)
        yield name, len(code), f"{text}; {len(code)} bytes\n"


def main() -> None:
    with (OUT / "metrics.jsonl").open("w") as metrics:
        for opt in OPT_LEVELS:
            (OUT / opt).mkdir()
            for number, (name, size, text) in enumerate(replay(opt)):
                path = f"{opt}/{number}.asm"
                (OUT / path).write_text(text)
                row = {"name": name, "metric": "code_size", "value": size, "unit": "bytes"}
                print(json.dumps(row | {"tags": {"opt": opt}, "listing": path}), file=metrics)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        [only] = replay(sys.argv[2].removeprefix("opt="), sys.argv[1])
        print(only[2], end="")
    else:
        main()
