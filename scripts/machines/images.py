"""Makes the guests' file systems from Debian's packages, which frit itself gets."""

import lzma
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from machines.guest import Boot

HERE = Path(__file__).resolve().parent
TOP = HERE.parent.parent
MODULES = ["virtio_pci", "virtio_console", "virtio_blk", "virtio_net", "crc32c_generic", "ext4"]


@dataclass
class Workshop:
    folder: Path
    # A static frit for each architecture.
    programs: dict[str, Path]

    def frit(self, project: Path, *arguments: str) -> str:
        command = [str(self.programs["x86_64"]), "-C", str(project), *arguments]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    def packages(self, step: str) -> Path:
        project = self.folder / "host"
        shutil.copytree(HERE / "host", project, dirs_exist_ok=True)
        self.frit(project, "build", step)
        return project / "frit-out" / step

    def project(self) -> Path:
        """The one that guests get a copy of."""
        project = self.folder / "project"
        if not project.exists():
            shutil.copytree(HERE / "guest", project)
            for arch in self.programs:
                (project / arch / "bin").mkdir(parents=True)
                shutil.copy(
                    self.packages(f"{arch}-shell") / "usr/bin/busybox", project / arch / "bin"
                )
                (project / arch / "bin/sh").symlink_to("busybox")
        return project

    def furnish(self, root: Path, arch: str) -> None:
        """Adds frit, and a user who has the project."""
        (root / "usr/local/bin").mkdir(parents=True, exist_ok=True)
        (root / "etc").mkdir(exist_ok=True)
        shutil.copy(self.programs[arch], root / "usr/local/bin/frit")
        shutil.copy(HERE / "console", root / "etc")
        shutil.copytree(self.project(), root / "home/user/project", symlinks=True)
        (root / "home/user/.config/frit").mkdir(parents=True)
        with (root / "etc/passwd").open("a") as users, (root / "etc/group").open("a") as groups:
            users.write("user:*:1000:1000::/home/user:/bin/sh\n")
            groups.write("user:x:1000:\n")

    def boot(self, name: str, kernel: str, arch: str = "x86_64", module: str = "") -> Boot:
        """A kernel, and an initramfs that is a whole small system."""
        root, packages = self.folder / name, self.packages(kernel)
        shutil.copytree(self.project() / arch, root, symlinks=True)
        for folder in ["dev", "proc", "modules"]:
            (root / folder).mkdir()
        shutil.copy(HERE / "init", root)
        self.furnish(root, arch)
        for number, code in enumerate(modules(packages, [*MODULES, module])):
            (root / f"modules/{number:02}.ko").write_bytes(code)
        initramfs = root.with_suffix(".cpio")
        names = "\n".join(str(path.relative_to(root)) for path in sorted(root.rglob("*")))
        cpio = ["cpio", "--quiet", "-o", "-H", "newc", "-R", "0:0", "-O", str(initramfs)]
        subprocess.run(cpio, input=names, cwd=root, text=True, check=True)
        return Boot(arch, next(packages.glob("boot/vmlinuz-*")), initramfs)

    def disk(self, name: str, size: str, files: Path | None = None) -> Path:
        """An ext4 file system, in which root owns `files`."""
        image = self.folder / f"{name}.img"
        mke2fs = ["mke2fs", "-q", "-t", "ext4", "-E", "lazy_itable_init=0,lazy_journal_init=0"]
        mke2fs += ["-d", str(files)] if files else []
        command = ["unshare", "--map-root-user", *mke2fs, str(image), size]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return image


def modules(packages: Path, wanted: list[str]) -> list[bytes]:
    """Each after those that it needs. One that has no file is built into the kernel."""
    files = (packages / "usr/lib/modules").rglob("*.ko*")
    paths = {path.name.split(".")[0].replace("-", "_"): path for path in files}
    ordered: dict[str, bytes] = {}

    def add(name: str) -> None:
        if name in paths and name not in ordered:
            code = paths[name].read_bytes()
            code = lzma.decompress(code) if paths[name].suffix == ".xz" else code
            for needed in b",".join(re.findall(rb"\0depends=([^\0]*)", code)).decode().split(","):
                add(needed.replace("-", "_"))
            ordered[name] = code

    for name in wanted:
        add(name)
    return list(ordered.values())
