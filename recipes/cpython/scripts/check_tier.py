"""Checks that this Python runs a hot loop in the tier that the argument names."""

import sys
from importlib import import_module


def hot_loop() -> int:
    total = 0
    for i in range(10_000):
        total += i
    return total


def tier_of_hot_loop() -> str:
    """Runs the loop, then looks for the executor that the optimiser attached to it."""
    if hot_loop() != 49_995_000:
        sys.exit("the loop gave a wrong sum")
    get_executor = import_module("_opcode").get_executor
    code = hot_loop.__code__
    for offset in range(0, len(code.co_code), 2):
        try:
            executor = get_executor(code, offset)
        except RuntimeError:  # This build has no optimiser.
            return "tier1"
        except ValueError:  # No executor starts at this instruction.
            continue
        try:
            machine_code = executor.get_jit_code()
        except RuntimeError:  # This build has no JIT.
            machine_code = None
        print(f"{len(executor)} micro-operations, {len(machine_code or b'')} bytes of machine code")
        return "jit" if machine_code else "tier2"
    sys.exit("this build has an optimiser, but it left the loop alone")


if __name__ == "__main__":
    expected, found = sys.argv[1], tier_of_hot_loop()
    if found != expected:
        sys.exit(f"the loop ran in {found}, not in {expected}")
    print(f"the loop ran in {found}")
