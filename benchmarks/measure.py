"""What the benchmarks share: running a command, and comparing the costs of two tools."""

import base64
import os
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

RECIPES = Path(__file__).resolve().parent.parent / "recipes"
SYSTEM = f"{os.uname().machine}-linux"


@dataclass
class Cost:
    seconds: float
    # Seconds of processor time, with that of the children that it waited for.
    cpu: float
    mib: float
    # When it began, in seconds since 1970.
    began: float
    stdout: str

    def until(self, moment: float) -> "Cost":
        return replace(self, seconds=moment - self.began)


def program(name: str) -> str:
    return os.path.abspath(shutil.which(name) or sys.exit(f"this needs `{name}` on PATH"))


def frit() -> str:
    return program(os.environ.get("FRIT", "frit"))


def run(*command: str | Path, folder: Path | None = None, keep_stdout: bool = True) -> Cost:
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as said:
        stdout = out if keep_stdout else subprocess.DEVNULL
        began, start = time.time(), time.perf_counter()
        child = subprocess.Popen(command, cwd=folder, stdout=stdout, stderr=said)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        out.seek(0)
        said.seek(0)
        if status != 0:
            sys.exit(f"{' '.join(map(str, command))} failed:\n{said.read()[-4000:]}")
        cpu = usage.ru_utime + usage.ru_stime
        return Cost(seconds, cpu, usage.ru_maxrss / 1024, began, out.read())


def start(stack: ExitStack, command: Sequence[str | Path], log: Path, ready: str) -> str:
    """Runs a server until `stack` ends, and returns the line of its log that begins with `ready`."""
    with log.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output)
    stack.callback(process.wait)
    stack.callback(process.terminate)
    while process.poll() is None:
        for line in log.read_text().splitlines(keepends=True):
            if line.startswith(ready) and line.endswith("\n"):
                return line.strip()
        time.sleep(0.05)
    sys.exit(f"{' '.join(map(str, command))} did not start: {log.read_text()}")


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [one.getsockname()[1] for one in held]


def listen(stack: ExitStack, command: Sequence[str], folder: Path, port: int) -> None:
    """Runs a server in `folder` until `stack` ends, and waits until it listens on `port`."""
    with (folder / "log").open("w") as output:
        process = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output)
    stack.callback(process.wait)
    stack.callback(process.kill)
    while process.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.05)
    sys.exit(f"{command[0]} did not start: {(folder / 'log').read_text()}")


@contextmanager
def scratch() -> Iterator[Path]:
    """A temporary folder, and a signing key that is not the user's."""
    seed = base64.urlsafe_b64encode(os.urandom(32)).decode().rstrip("=")
    os.environ["FRIT_SIGNING_KEY"] = f"frit-secret-1:{seed}"
    with tempfile.TemporaryDirectory(prefix="frit-benchmark-") as folder:
        yield Path(folder)


def write_shell(project: Path) -> None:
    """A root for steps, in the folder `shell`."""
    (project / "shell/bin").mkdir(parents=True)
    shutil.copy(program("busybox"), project / "shell/bin/busybox")
    (project / "shell/bin/sh").symlink_to("busybox")


def copy_recipes(project: Path, more: str) -> None:
    """The shipped recipes with their lock, and more steps."""
    shutil.copytree(RECIPES, project, ignore=shutil.ignore_patterns("frit-out"))
    (project / "benchmark").mkdir()
    (project / "benchmark/recipe.toml").write_text(more)


def spread(values: Sequence[float]) -> str:
    return f"{statistics.median(values):.3g} ({min(values):.3g} to {max(values):.3g})"


def ratio(these: Sequence[Cost], those: Sequence[Cost]) -> str:
    """The median of the rounds' ratios, with the least and the greatest."""
    return spread([one.seconds / other.seconds for one, other in zip(these, those, strict=True)])


def seconds(costs: Sequence[Cost]) -> str:
    return f"{statistics.median(cost.seconds for cost in costs):.3g} s"


def memory(costs: Sequence[Cost]) -> str:
    return f"{max(cost.mib for cost in costs):.0f} MiB"


def table(*headings: str) -> None:
    print(f"\n| {' | '.join(headings)} |\n|---|{'--:|' * (len(headings) - 1)}", flush=True)


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)
