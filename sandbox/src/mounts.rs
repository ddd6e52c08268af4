//! The file system that a step sees.
//!
//! A new mount namespace copies its parent's whole table, which on a busy host has hundreds of
//! entries. So a step takes its sources from the host's tree as detached mounts, and then starts
//! from a copy of the [`Template`], which holds only `/proc` and `/dev`.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::time::{Duration, SystemTime};

use nix::sched::{CloneFlags, setns, unshare};
use nix::sys::stat::fstat;
use nix::unistd::{self, Gid, Uid};
use rustix::fs::CWD;
use rustix::mount::{
    MountAttrFlags, MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags,
    mount, mount_change, mount_move, move_mount, open_tree, unmount,
};

use crate::error::{Context, Need, Result};
use crate::spec::{Mount, Role, Spec};
use crate::{remount, syscall};

const NO_SETUID: MountAttrFlags = MountAttrFlags::MOUNT_ATTR_NOSUID;
pub(crate) const WRITABLE: MountAttrFlags = NO_SETUID.union(MountAttrFlags::MOUNT_ATTR_NODEV);
pub(crate) const READ_ONLY: MountAttrFlags = WRITABLE.union(MountAttrFlags::MOUNT_ATTR_RDONLY);
/// A device can be written on a read-only mount; its node cannot be changed.
const DEVICE: MountAttrFlags = NO_SETUID.union(MountAttrFlags::MOUNT_ATTR_RDONLY);

const DEVICES: [&str; 6] = ["null", "zero", "full", "random", "urandom", "tty"];
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("fd", "/proc/self/fd"),
    ("stdin", "/proc/self/fd/0"),
    ("stdout", "/proc/self/fd/1"),
    ("stderr", "/proc/self/fd/2"),
    ("ptmx", "pts/ptmx"),
];

/// The time of the files made here: 1980-01-01, as for stored files.
const FILE_TIME: Duration = Duration::from_secs(315_532_800);

/// A mount namespace for steps to start from.
pub(crate) struct Template {
    namespace: File,
}

impl Template {
    /// Builds it, and returns to the namespace that shows the host's tree.
    pub(crate) fn prepare(owner: Option<(u32, u32)>) -> Result<Self> {
        // Disks mounted on the host later still appear, and nothing mounted here goes back.
        mount_change("/", MountPropagationFlags::REC | MountPropagationFlags::DOWNSTREAM)
            .needs(Need::Mounting, "detach from the host's mounts (mount)")?;
        let host = own_namespace()?;
        // The kernel mounts a new /proc only in a namespace that already shows a whole one.
        let proc = detach(Path::new("/proc"), WRITABLE)?;
        let devices = detach_devices()?;

        unshare(CloneFlags::CLONE_NEWNS)
            .needs(Need::Namespaces, "make a mount namespace (unshare)")?;
        let namespace = own_namespace()?;
        create_as(owner, || {
            // Any folder would do to build in; this one is sure to exist.
            mount_tmpfs(Path::new("/dev"), c"mode=755")?;
            pivot_into("/dev")?;
            for folder in ["/proc", "/dev", "/step"] {
                fs::create_dir(folder).to_do(|| format!("make {folder}"))?;
            }
            attach(&proc, Path::new("/proc"))?;
            build_dev(&devices)?;
            seal(Path::new("/dev"))
        })?;

        join(&host)?;
        Ok(Self { namespace })
    }

    /// Leaves the host's tree for good, for the step's.
    pub(crate) fn enter(&self, sources: Sources) -> Result<()> {
        join(&self.namespace)?;
        unshare(CloneFlags::CLONE_NEWNS)
            .needs(Need::Namespaces, "make a mount namespace (unshare)")?;
        attach(&sources.root, Path::new("/step"))?;
        let no_exec = MountFlags::NOSUID | MountFlags::NOEXEC;
        mount("proc", "/step/proc", "proc", no_exec | MountFlags::NODEV, None)
            .needs(Need::Procfs, "mount /proc")?;

        // The template's /dev is one file system for all steps, so nothing can be added to it.
        let in_dev = |(mount, _): &(&Mount, _)| target(mount).starts_with("/dev");
        let own_dev = sources.mounts.iter().any(in_dev).then(detach_devices).transpose()?;
        if own_dev.is_none() {
            mount_move("/dev", "/step/dev").needs(Need::Mounting, "mount /dev")?;
        }
        // From here on, a link in a target's path cannot lead out of the sandbox.
        pivot_into("/step")?;

        let mut scaffolds = Scaffolds::default();
        if let Some(devices) = own_dev {
            build_dev(&devices)?;
            scaffolds.roots.push(Path::new("/dev"));
        }
        let options = c"newinstance,ptmxmode=0666,mode=0620";
        mount("devpts", "/dev/pts", "devpts", no_exec, options)
            .needs(Need::Mounting, "mount /dev/pts")?;
        mount_tmpfs(Path::new("/dev/shm"), c"mode=1777")?;

        for (mount, source) in &sources.mounts {
            scaffolds.apply(mount, source.as_ref())?;
        }
        scaffolds.seal()
    }
}

/// What a step takes from the host, as mounts that are attached nowhere yet.
pub(crate) struct Sources<'a> {
    root: OwnedFd,
    mounts: Vec<(&'a Mount, Option<OwnedFd>)>,
    device_groups: Vec<Gid>,
}

impl<'a> Sources<'a> {
    /// `mapped` has the mounts that frit has made itself, by their places among those of `spec`.
    pub(crate) fn open(
        spec: &'a Spec,
        role: Role,
        mut mapped: BTreeMap<usize, OwnedFd>,
    ) -> Result<Self> {
        if remount::is_needed() {
            unshare(CloneFlags::CLONE_NEWNS)
                .needs(Need::Namespaces, "make a mount namespace (unshare)")?;
        }
        let mut sources = Self {
            root: detach(&spec.root, if role == Role::Installer { WRITABLE } else { READ_ONLY })?,
            mounts: Vec::new(),
            device_groups: Vec::new(),
        };
        for (index, mount) in spec.mounts.iter().enumerate() {
            let source = match mount {
                _ if mapped.contains_key(&index) => mapped.remove(&index),
                Mount::Bind { source, writable: true, .. } => Some(detach(source, WRITABLE)?),
                Mount::Bind { source, .. } => Some(detach(source, READ_ONLY)?),
                Mount::Device { source, .. } => {
                    sources.device_groups.extend(groups_of(source));
                    Some(detach(source, DEVICE)?)
                }
                Mount::Tmpfs { .. } | Mount::File { .. } => None,
            };
            sources.mounts.push((mount, source));
        }
        Ok(sources)
    }

    /// The groups, such as `render`, that a user needs to open the step's devices.
    pub(crate) fn device_groups(&self) -> &[Gid] {
        &self.device_groups
    }
}

/// The groups of a device node or of those in a folder, but never root's.
fn groups_of(device: &Path) -> impl Iterator<Item = Gid> {
    let entries = fs::read_dir(device).into_iter().flatten().flatten();
    let nodes = entries.map(|entry| entry.path()).chain([device.to_owned()]);
    let groups = nodes.filter_map(|node| Some(nix::sys::stat::stat(&node).ok()?.st_gid));
    groups.filter(|&gid| gid != 0).map(Gid::from_raw)
}

/// The file systems in which mount points may be made, until they are sealed.
#[derive(Default)]
struct Scaffolds<'a> {
    roots: Vec<&'a Path>,
    /// Folders made on the way to a mount point.
    folders: Vec<&'a Path>,
}

impl<'a> Scaffolds<'a> {
    fn apply(&mut self, mount: &'a Mount, source: Option<&OwnedFd>) -> Result<()> {
        let target = target(mount);
        let inside = |root: &&Path| target.starts_with(root) && target != *root;
        let ours = self.roots.iter().any(inside);
        if ours {
            let is_folder = match source {
                Some(source) => is_folder(source),
                None => matches!(mount, Mount::Tmpfs { .. }),
            };
            self.create(target, is_folder)
                .to_do(|| format!("make the mount point {}", target.display()))?;
        }
        match (mount, source) {
            (_, Some(source)) => attach(source, target),
            (Mount::File { contents, .. }, _) if ours => write_file(target, contents),
            (Mount::File { contents, .. }, _) => cover_with_file(target, contents),
            _ => {
                self.roots.push(target);
                mount_tmpfs(target, c"mode=755")
            }
        }
    }

    fn create(&mut self, path: &'a Path, is_folder: bool) -> io::Result<()> {
        let create = || match is_folder {
            true => fs::create_dir(path),
            false => File::create_new(path).map(drop),
        };
        match (create(), path.parent()) {
            (Err(error), _) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            (Err(error), Some(parent)) if error.kind() == io::ErrorKind::NotFound => {
                self.create(parent, true)?;
                self.folders.push(parent);
                create()
            }
            (result, _) => result,
        }
    }

    fn seal(self) -> Result<()> {
        self.folders.into_iter().try_for_each(|folder| backdate(folder).map(drop))?;
        self.roots.into_iter().try_for_each(seal)
    }
}

fn target(mount: &Mount) -> &Path {
    match mount {
        Mount::Bind { target, .. }
        | Mount::Device { target, .. }
        | Mount::Tmpfs { target }
        | Mount::File { target, .. } => target,
    }
}

fn is_folder(source: &OwnedFd) -> bool {
    fstat(source).is_ok_and(|status| status.st_mode & libc::S_IFMT == libc::S_IFDIR)
}

fn write_file(path: &Path, contents: &[u8]) -> Result<()> {
    fs::write(path, contents).to_do(|| format!("write {}", path.display()))?;
    backdate(path).map(drop)
}

/// Puts a file over one of the read-only root. The mount keeps it alive without a name.
fn cover_with_file(target: &Path, contents: &[u8]) -> Result<()> {
    let file = Path::new("/dev/shm/file");
    write_file(file, contents)?;
    attach(&detach(file, READ_ONLY)?, target)?;
    fs::remove_file(file).to_do(|| format!("remove {}", file.display()))
}

fn backdate(path: &Path) -> Result<File> {
    let time = SystemTime::UNIX_EPOCH + FILE_TIME;
    let times = fs::FileTimes::new().set_accessed(time).set_modified(time);
    File::open(path)
        .and_then(|file| file.set_times(times).map(|()| file))
        .to_do(|| format!("set the time of {}", path.display()))
}

/// Makes a scaffold read-only, but not what is mounted in it.
fn seal(root: &Path) -> Result<()> {
    let mount = backdate(root)?;
    if remount::is_needed() {
        return remount::set(root, READ_ONLY)
            .to_do(|| format!("make {} read-only (mount)", root.display()));
    }
    syscall::restrict(mount.as_fd(), READ_ONLY, false)
        .to_do(|| format!("make {} read-only (mount_setattr)", root.display()))
}

fn detach_devices() -> Result<Vec<OwnedFd>> {
    // Not read-only, so that `touch /dev/null` works; the nodes are root's, and the step is not.
    let detach = |name| detach(&Path::new("/dev").join(name), NO_SETUID);
    DEVICES.iter().map(detach).collect()
}

/// Mounts a new `/dev`. A user namespace cannot make device nodes, so they are the host's.
fn build_dev(devices: &[OwnedFd]) -> Result<()> {
    let dev = Path::new("/dev");
    mount_tmpfs(dev, c"mode=755")?;
    for (name, device) in DEVICES.iter().zip(devices) {
        File::create_new(dev.join(name)).to_do(|| format!("make /dev/{name}"))?;
        attach(device, &dev.join(name))?;
    }
    for (name, destination) in DEVICE_LINKS {
        symlink(destination, dev.join(name)).to_do(|| format!("make /dev/{name}"))?;
    }
    for name in ["pts", "shm"] {
        fs::create_dir(dev.join(name)).to_do(|| format!("make /dev/{name}"))?;
    }
    Ok(())
}

/// Makes `folder` the root and drops the old one. After a mere `chroot`, the kernel would refuse
/// the step user namespaces of its own.
fn pivot_into(folder: &str) -> Result<()> {
    unistd::chdir(folder).to_do(|| format!("enter {folder}"))?;
    // This stacks the old root on top of the new one, which then needs no folder for it.
    unistd::pivot_root(".", ".").needs(Need::PivotRoot, "change the root (pivot_root)")?;
    unmount(".", UnmountFlags::DETACH).needs(Need::Mounting, "drop the old root (umount)")
}

/// Makes a restricted bind mount of `source` and the mounts below it, attached nowhere yet.
pub(crate) fn detach(source: &Path, restrictions: MountAttrFlags) -> Result<OwnedFd> {
    if remount::is_needed() {
        return remount::restricted(source, restrictions, copy_tree);
    }
    let tree = copy_tree(source)?;
    let restricted = syscall::restrict(tree.as_fd(), restrictions, true);
    mounting(restricted.to_do(|| format!("bind {} (mount_setattr)", source.display())))?;
    Ok(tree)
}

fn copy_tree(source: &Path) -> Result<OwnedFd> {
    let failed = || format!("bind {} (open_tree)", source.display());
    let copy = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::AT_RECURSIVE;
    match open_tree(CWD, source, copy | OpenTreeFlags::OPEN_TREE_CLOEXEC) {
        // This one is about the path, where the remedies for mounting would mislead.
        Err(errno @ rustix::io::Errno::ACCESS) => Err(errno).to_do(failed),
        other => mounting(other.to_do(failed)),
    }
}

fn attach(source: &OwnedFd, target: &Path) -> Result<()> {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_SYMLINKS;
    let attached = move_mount(source, "", CWD, target, flags);
    mounting(attached.to_do(|| format!("mount {} (move_mount)", target.display())))
}

fn mount_tmpfs(target: &Path, options: &CStr) -> Result<()> {
    let flags = MountFlags::NOSUID | MountFlags::NODEV;
    let mounted = mount("tmpfs", target, "tmpfs", flags, options);
    mounting(mounted.to_do(|| format!("mount a tmpfs on {}", target.display())))
}

fn mounting<T>(result: Result<T>) -> Result<T> {
    result.map_err(|error| error.needing(Need::Mounting))
}

fn own_namespace() -> Result<File> {
    File::open("/proc/self/ns/mnt").to("open /proc/self/ns/mnt")
}

fn join(namespace: &File) -> Result<()> {
    setns(namespace, CloneFlags::CLONE_NEWNS)
        .needs(Need::Namespaces, "enter a mount namespace (setns)")
}

/// Runs `create` so that its files belong to `owner`, as they would if frit ran as that user.
fn create_as(owner: Option<(u32, u32)>, create: impl FnOnce() -> Result<()>) -> Result<()> {
    let Some((uid, gid)) = owner else {
        return create();
    };
    let before = (unistd::setfsuid(Uid::from_raw(uid)), unistd::setfsgid(Gid::from_raw(gid)));
    let result = create();
    unistd::setfsuid(before.0);
    unistd::setfsgid(before.1);
    result
}
