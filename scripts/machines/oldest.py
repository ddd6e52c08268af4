"""The oldest kernel: the sandbox works and confines, and the README names that version."""

import re

from machines.guest import Guest, boot, check, control, expect
from machines.images import TOP, Workshop

SETTINGS = "[devices.nested]\nfiles = { '/opt/nested' = '/tmp/nested' }\n"


def confines(guest: Guest) -> None:
    guest.run("frit doctor")
    guest.run("frit test confined nested --rerun 7< /home", says="2 ran")
    guest.run("frit build whole --check; frit verify")
    guest.run("frit test endless", status=1, says="timed out")


def run(shop: Workshop) -> None:
    with boot(shop.boot("oldest", "oldest-kernel")) as guest:
        version = ".".join(guest.run("uname -r").split(".")[:2])
        stated = re.findall(r"Linux (\d+\.\d+) or later", (TOP / "README.md").read_text())
        check(
            f"the README's minimum is Linux {version}",
            lambda: expect(stated == [version], f"it is {stated}"),
        )
        guest.write("/home/user/.config/frit/config.toml", SETTINGS)
        guest.root(
            "mkdir -p '/tmp/nested/a mount'; mount -t tmpfs -o noexec t '/tmp/nested/a mount'"
        )
        guest.run("touch '/tmp/nested/a mount/file'")
        guest.run("frit test nested")
        check(f"Linux {version} runs and confines steps", lambda: confines(guest))
        as_root = (
            "cd /home/user/project; HOME=/tmp /usr/local/bin/frit --store /tmp/root test confined"
        )
        check("also when frit is root", lambda: guest.root(f"rm /tmp/frit-*; {as_root}"))
        guest.write("/proc/sys/user/max_user_namespaces", "0")
        control("no user namespaces", lambda: confines(guest), "user.max_user_namespaces")
