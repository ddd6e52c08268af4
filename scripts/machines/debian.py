"""A whole Debian: the shipped systemd units, cgroups of version 2, AppArmor, and a render node."""

import shutil
import subprocess
from pathlib import Path

from machines.guest import Guest, boot, check, control
from machines.images import HERE, TOP, Workshop

FARM = "FRIT_FARM=grpc://127.0.0.1:50051 FRIT_CACHE=http://127.0.0.1:8484"
TOKEN = "only-for-this-guest"
TOKENS = f"FRIT_TOKENS=http://127.0.0.1:8484={TOKEN}"
OUT_OF_MEMORY = "out of memory"


def make_disk(shop: Workshop) -> Path:
    root = shop.folder / "debian-root"
    shutil.copytree(shop.packages("debian"), root, symlinks=True)
    shop.furnish(root, "x86_64")
    shutil.copytree(HERE / "etc", root / "etc", dirs_exist_ok=True)
    shutil.copytree(TOP / "packaging/systemd", root / "etc/systemd/system", dirs_exist_ok=True)
    shutil.copytree(TOP / "packaging/buildgrid", root / "etc/buildgrid")
    shutil.copy(TOP / "packaging/apparmor/frit", root / "opt/frit.apparmor")
    (root / "etc/machine-id").write_text("1" * 32 + "\n")
    # BuildGrid and PostgreSQL are the host's, from scripts/install-tools.
    python = Path(shutil.which("buildgrid-python") or "buildgrid-python").resolve(strict=True)
    subprocess.run(["cp", "-R", "-p", python.parent.parent, root / "opt/buildgrid"], check=True)
    # PostgreSQL looks for its files where it was installed.
    installed = root / python.parent.parent.relative_to("/")
    installed.parent.mkdir(parents=True, exist_ok=True)
    installed.symlink_to("/opt/buildgrid")
    program = root / "opt/buildgrid/bin/bgd"
    program.write_text("#!/opt/buildgrid/bin/python\n" + program.read_text())
    return shop.disk("debian", "3G", root)


def start_units(guest: Guest) -> str:
    """Sets them up as their own comments say. Returns the worker's key."""
    guest.root("groupadd -f render; groupadd -f video; mkdir /etc/frit")
    guest.root("useradd --system --home-dir /var/lib/frit-worker --groups render,video frit-worker")
    guest.write("/etc/frit/serve.env", f"FRIT_WRITE_TOKENS={TOKEN}\n")
    guest.write("/etc/frit/worker.env", "\n".join([*FARM.split(), TOKENS]) + "\n")
    guest.root("systemctl start frit-serve buildgrid frit-worker || { journalctl -n 60; false; }")
    await_worker(guest)
    answers = f"until {FARM} frit farm status; do sleep 3; done"
    guest.run(f"timeout 400 sh -c '{answers}' 2> /dev/null", says="workers: 1")
    guest.root("systemctl is-active frit-serve buildgrid frit-worker")
    return guest.root("journalctl -u frit-worker | grep -o 'frit-key-1:.*' | head -n 1").strip()


def await_worker(guest: Guest) -> None:
    log = "journalctl -I -u frit-worker"
    listed = f"timeout 120 sh -c 'until {log} | grep -q listed; do sleep 2; done'"
    guest.root(f"{listed} || journalctl -n 60; {log}", says="listed in the cache")


def enforces_limits(guest: Guest, frit: str) -> None:
    guest.run(f"{frit} test modest --rerun")
    guest.run(f"{frit} test greedy --rerun", status=1, says=OUT_OF_MEMORY)
    guest.run(f"{frit} test endless", status=1, says="timed out")


def systemd(guest: Guest) -> None:
    guest.root("cat /proc/mounts", says="/sys/fs/cgroup cgroup2")
    guest.root("systemctl start user@1000 || { journalctl -n 30; false; }")
    scope = "XDG_RUNTIME_DIR=/run/user/1000 systemd-run --user --scope -p Delegate=yes frit"
    check("`memory` and `timeout` hold in a user's scope", lambda: enforces_limits(guest, scope))
    control("no cgroup of frit's own", lambda: enforces_limits(guest, "frit"), "not enforced")
    guest.run("frit doctor", says="systemd-run --user --scope")

    key = start_units(guest)
    print("ok      the three shipped units start", flush=True)
    guest.run("frit key")
    client = f"{FARM} {TOKENS} FRIT_TRUST={key} frit"
    check("`memory` and `timeout` hold on their worker", lambda: enforces_limits(guest, client))
    guest.root("sed -i /^Delegate/d /etc/systemd/system/frit-worker.service")
    guest.root("systemctl daemon-reload; systemctl restart frit-worker")
    await_worker(guest)
    control(
        "no Delegate=yes in the unit",
        lambda: enforces_limits(guest, client),
        "greedy --rerun` exited 0",
    )
    guest.root("systemctl stop frit-worker frit-serve buildgrid postgresql")


def apparmor(guest: Guest) -> None:
    """Debian's kernel lacks Ubuntu's switch, so a profile on the caller refuses user namespaces."""

    def works() -> None:
        guest.run(
            "aa-exec -p no-namespaces -- /bin/sh -c 'frit doctor && frit test confined --rerun'"
        )

    guest.root("apparmor_parser -r /etc/no-namespaces.apparmor")
    control("AppArmor's refusal, without frit's profile", works, "FAILED   user namespaces")
    guest.root("install -m 644 /opt/frit.apparmor /etc/apparmor.d/frit")
    guest.root(
        "apparmor_parser -r /etc/apparmor.d/frit; cat /sys/kernel/security/apparmor/profiles",
        says="frit (",
    )
    check("the shipped AppArmor profile loads, and frit works under it", works)


def render_node(guest: Guest) -> None:
    def works() -> None:
        guest.run("frit test gpu --rerun")

    card = guest.run("basename $(readlink -f /sys/class/drm/renderD128/device)").strip()
    guest.write("/home/user/.config/frit/config.toml", f"devices.virtio.card = '{card}'\n")
    control("a render node that the user may not open", works, "join the group")
    guest.run("frit doctor", says="help: join the group")
    guest.root("chmod 666 /dev/dri/renderD128")
    check("a step opens a render node, and finds its card in /sys", works)


def run(shop: Workshop) -> None:
    parts = shop.boot("debian", "x86_64-kernel", module="virtio_gpu")
    options, command_line = (
        ["-device", "virtio-gpu-pci"],
        "root=/dev/vda systemd.unit=console.service",
    )
    with boot(parts, make_disk(shop), options=options, command_line=command_line) as guest:
        guest.root("chown -R user:user /home/user")
        render_node(guest)
        apparmor(guest)
        systemd(guest)
