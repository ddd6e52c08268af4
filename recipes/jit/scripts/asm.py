"""Replays a module at each optimisation level, and writes every function's size and listing."""

import json
import os
import re
import subprocess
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


def main() -> None:
    triple = os.environ["TRIPLE"]
    disassembler = capstone.Cs(*MACHINES[triple.split("-")[0]])
    disassembler.skipdata = True  # Constants and jump tables lie among the instructions.
    with (OUT / "metrics.jsonl").open("w") as metrics:
        for opt, level in OPT_LEVELS.items():
            (OUT / opt).mkdir()
            command = ["/in/replay", "/in/module.wasm", triple, level, "code"]
            functions = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True)
            for number, line in enumerate(functions.stdout.removesuffix("\n").split("\n")):
                name, digits, *calls = line.split("\t")
                code = bytes.fromhex(digits)
                callees = {int(at): callee for at, _, callee in (c.partition("=") for c in calls)}
                path = f"{opt}/{number}.asm"
                text = listing(list(disassembler.disasm_lite(code, 0)), callees)
                (OUT / path).write_text(f"{text}; {len(code)} bytes\n")
                row = {"name": name, "metric": "code_size", "value": len(code), "unit": "bytes"}
                print(json.dumps(row | {"tags": {"opt": opt}, "listing": path}), file=metrics)


if __name__ == "__main__":
    main()
