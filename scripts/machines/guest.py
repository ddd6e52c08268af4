"""A machine under qemu, and a shell in it."""

import os
import select
import shlex
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

# The address at which a guest finds the host's servers. It reaches nothing else.
HOST = "10.0.2.100"
END = b"\nthe command has ended with "
# Only ends a check that would hang.
PATIENCE = 600


class CheckError(Exception):
    pass


def expect(condition: object, problem: str) -> None:
    if not condition:
        raise CheckError(problem)


def check(what: str, action: Callable[[], object]) -> None:
    action()
    print(f"ok      {what}", flush=True)


def control(what: str, action: Callable[[], object], cause: str) -> None:
    """Something has been broken on purpose, so the check must fail, and for that cause."""
    try:
        action()
    except CheckError as error:
        expect(cause in str(error), f"{what}: expected `{cause}` in: {error}")
        print(f"caught  {what}", flush=True)
    else:
        raise CheckError(f"the check still passes with {what}")


@dataclass
class Boot:
    arch: str
    kernel: Path
    initramfs: Path


class Guest:
    def __init__(self, process: "subprocess.Popen[bytes]", log: Path) -> None:
        assert process.stdin and process.stdout
        self.process, self.log = process, log
        self.input, self.output = process.stdin, process.stdout.fileno()
        self.heard = b""

    def start(self, command: str, as_user: bool = True) -> None:
        if as_user:
            script = f"export HOME=/home/user PATH=/usr/local/bin:$PATH; cd ~/project; {command}"
            command = f"busybox su -s /bin/sh user -c {shlex.quote(script)}"
        self.input.write(f"(set -e; {command}\n) < /dev/null; echo '{END.decode()}'$?.\n".encode())
        self.input.flush()

    def wait(self, seconds: float) -> tuple[int, str] | None:
        """The command's status and output, or None if it goes on."""
        deadline = time.monotonic() + seconds
        while not (END in self.heard and self.heard.endswith(b".\n")):
            if not select.select([self.output], [], [], max(0, deadline - time.monotonic()))[0]:
                return None
            piece = os.read(self.output, 1 << 16)
            expect(piece, f"qemu has ended:\n{self.log.read_text(errors='replace')[-3000:]}")
            self.heard += piece
        (said, _, status), self.heard = self.heard.partition(END), b""
        return int(status[:-2]), said.decode(errors="replace")

    def run(self, command: str, status: int = 0, says: str = "", as_user: bool = True) -> str:
        self.start(command, as_user)
        ended = self.wait(PATIENCE)
        if ended is None:
            raise CheckError(f"`{command}` hangs:\n{self.log.read_text(errors='replace')[-3000:]}")
        expect(ended[0] == status, f"`{command}` exited {ended[0]}, not {status}:\n{ended[1]}")
        expect(says in ended[1], f"`{command}` did not say `{says}`:\n{ended[1]}")
        return ended[1]

    def root(self, command: str, says: str = "") -> str:
        return self.run(command, says=says, as_user=False)

    def write(self, path: str, text: str) -> None:
        self.root(f"printf %s {shlex.quote(text)} > {path}")


@contextmanager
def boot(
    parts: Boot,
    disk: Path | None = None,
    ports: Sequence[int] = (),
    options: Sequence[str] = (),
    command_line: str = "",
) -> Iterator[Guest]:
    """Leaving the block cuts the power. `ports` are those of the host's that the guest can reach."""
    log = parts.initramfs.with_suffix(".log")
    is_arm = parts.arch == "aarch64"
    command = [f"qemu-system-{parts.arch}", "-nodefaults", "-display", "none", "-no-reboot"]
    # Without a source of random numbers, making a signing key would wait for minutes.
    command += ["-M", "virt", "-cpu", "cortex-a72"] if is_arm else ["-cpu", "Nehalem,+rdrand"]
    command += ["-m", "1536", "-kernel", str(parts.kernel), "-initrd", str(parts.initramfs)]
    console = "ttyAMA0" if is_arm else "ttyS0"
    command += ["-append", f"console={console} quiet panic=-1 mitigations=off {command_line}"]
    command += ["-serial", f"file:{log}", "-chardev", "stdio,id=shell,signal=off"]
    command += ["-device", "virtio-serial-pci", "-device", "virtserialport,chardev=shell"]
    if disk:
        command += ["-drive", f"file={disk},format=raw,if=virtio"]
    if ports:
        routes = (f"guestfwd=tcp:{HOST}:{port}-cmd:busybox nc 127.0.0.1 {port}" for port in ports)
        command += ["-netdev", ",".join(["user,id=net,restrict=on", *routes])]
        command += ["-device", "virtio-net-pci,netdev=net,romfile="]
    pipe = subprocess.PIPE
    with subprocess.Popen([*command, *options], stdin=pipe, stdout=pipe) as process:
        try:
            guest = Guest(process, log)
            guest.root("ip link set lo up")
            if ports:
                guest.root("ip addr add 10.0.2.15/24 dev eth0; ip link set eth0 up")
            yield guest
        finally:
            process.kill()
