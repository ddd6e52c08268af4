"""Power cuts: qemu is killed during builds, pushes and `gc`, with everything on one ext4 disk."""

import hashlib
import random
import sys
import time
from collections import Counter

from machines.guest import PATIENCE, Guest, boot, control, expect
from machines.images import Workshop

FRIT = "cd /disk/project; export XDG_CONFIG_HOME=/disk/settings FRIT_STORE=/disk/store"
CACHE = "--cache /disk/cache"
# Another program's syncs commit the journal, and so names and sizes whose data is not written yet.
NOISE = "while dd if=/dev/zero of=/disk/noise bs=1 count=1 conv=fsync; do usleep 100000; done"

# For each kind of work: what comes before it, and the command that is cut.
WORK = {
    "build": (":", "frit build whole {seed}"),
    "push": ("frit build whole {seed}", f"frit build whole {{seed}} {CACHE} --push"),
    "gc": (f"frit build whole {{seed}} {CACHE} --push", f"frit gc --all; frit gc {CACHE} --all"),
}


def expected(seed: int) -> str:
    def lines(count: int) -> bytes:
        return "".join(f"{number}\n" for number in range(seed, seed + count + 1)).encode()

    large = (f"{seed}\n".encode() * 600_000)[:600_000]
    whole = b"".join(lines(count) for count in [1, 10, 100, 1000, 5000]) + large
    return hashlib.sha256(lines(100) + whole).hexdigest()


def is_sound(guest: Guest, seed: int) -> None:
    """The store is clean. It gives the right output, and so does the cache to an empty store."""
    guest.run(f"{FRIT}; frit verify")
    build = f"frit build whole --set seed={seed}"
    guest.run(f"{FRIT}; {build} && cat frit-out/whole/* | sha256sum", says=expected(seed))
    fetch = f"{build} {CACHE} --store /tmp/store --out /tmp/out"
    guest.run(f"{FRIT}; {fetch} && cat /tmp/out/* | sha256sum", says=expected(seed))


def run(shop: Workshop, cuts: int) -> None:
    parts, disk = shop.boot("power", "x86_64-kernel"), shop.disk("power", "512M")
    chance, done, seconds = random.Random(0), Counter[str](), dict[str, float]()
    for seed in range(1, 10 * cuts + 10):
        with boot(parts, disk) as guest:
            guest.root("mount /dev/vda /disk; chown user /disk")
            if seed == 1:
                guest.run(f"cp -a . /disk/project; {FRIT}; frit key; sync")
            else:
                is_sound(guest, seed - 1)
            if done.total() == cuts:
                kinds = ", ".join(f"{count} in {kind}" for kind, count in done.items())
                print(f"ok      {cuts} power cuts ({kinds}): no damage, and no wrong output")
                return loses_a_sync(guest, seed - 1)
            kind = list(WORK)[done.total() % len(WORK)]
            before, command = (
                f"{FRIT}; {it.format(seed=f'--set seed={seed}')}" for it in WORK[kind]
            )
            guest.run(f"({NOISE}) > /dev/null 2>&1 & {before}")
            began = time.monotonic()
            guest.start(command)
            # The first of each kind is timed, and one that ends before its cut does not count.
            ended = guest.wait(chance.uniform(0, seconds[kind]) if kind in seconds else PATIENCE)
            if ended is None:
                done[kind] += 1
                print(f"        cut {done.total()} of {cuts}, in {kind}", file=sys.stderr)
            else:
                expect(ended[0] == 0, f"`{command}` failed:\n{ended[1]}")
                seconds[kind] = 1.1 * (time.monotonic() - began)
    return expect(False, "too few cuts came before their command had ended")


def loses_a_sync(guest: Guest, seed: int) -> None:
    guest.root("for file in /disk/store/v1/files/*/*; do : > $file; done")
    control(
        "stored files emptied, as by a missing sync",
        lambda: is_sound(guest, seed),
        "frit verify` exited",
    )
