//! Memory limits, through a cgroup for each limited step below frit's own.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{fs, process};

use crate::error::{Context, Error, Need, Result};

/// Whether [`crate::Spec::memory`] is enforced here, which takes a cgroup that frit may divide.
/// A frit that starts others must ask first, since they could not divide a cgroup that they share.
pub fn memory_limits_work() -> bool {
    home().is_ok()
}

/// The cgroup below which steps get theirs.
#[derive(Debug, PartialEq)]
pub(crate) struct Home {
    pub(crate) folder: PathBuf,
    version: Version,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Version {
    One,
    Two,
}

pub(crate) fn home() -> Result<&'static Home> {
    static HOME: LazyLock<Result<Home>> =
        LazyLock::new(|| Home::claim().map_err(|error| error.needing(Need::Cgroup)));
    HOME.as_ref().map_err(Error::clone)
}

impl Home {
    fn claim() -> Result<Self> {
        let groups = read(Path::new("/proc/self/cgroup"))?;
        let mut home = Self::locate(&groups, &read(Path::new("/proc/self/mountinfo"))?)
            .ok_or_else(|| Error::new("limit memory", "no memory controller is mounted"))?;
        if home.version == Version::Two {
            // A worker has moved down already, and this frit is its child.
            if home.folder.ends_with(LEAF) {
                home.folder.pop();
            }
            home.enable_controller()?;
        }
        home.remove_leftovers();
        // The only sure test of the permissions.
        MemoryGroup::create_in(&home, 1 << 30)?;
        Ok(home)
    }

    /// Finds this process's cgroup. Where both versions are mounted, version 1 has the controller.
    fn locate(groups: &str, mounts: &str) -> Option<Self> {
        let has_memory = |list: &str| list.split(',').any(|name| name == "memory");
        [Version::One, Version::Two].into_iter().find_map(|version| {
            let group = groups.lines().find_map(|line| {
                let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
                match version {
                    Version::One => has_memory(controllers).then_some(path),
                    Version::Two => controllers.is_empty().then_some(path),
                }
            })?;
            mounts.lines().find_map(|line| {
                let (mount, file_system) = line.split_once(" - ")?;
                let fits = match file_system.split(' ').collect::<Vec<_>>()[..] {
                    ["cgroup", _, options] => version == Version::One && has_memory(options),
                    ["cgroup2", ..] => version == Version::Two,
                    _ => false,
                };
                let mut fields = mount.split(' ').skip(3);
                let (root, mount_point) = (fields.next()?, fields.next()?);
                let below = Path::new(group).strip_prefix(root).ok()?;
                let folder = Path::new(mount_point).join(below);
                fits.then_some(Self { folder, version })
            })
        })
    }

    /// Version 2 lets a cgroup hold processes or limited children, not both. So frit moves down a
    /// level, but only out of a cgroup that is its alone.
    fn enable_controller(&self) -> Result<()> {
        let lists_memory = |file: &str| {
            let names = read(&self.folder.join(file))?;
            Ok::<_, Error>(names.split_whitespace().any(|name| name == "memory"))
        };
        let refuse = |cause| {
            let action = format!("limit memory in {}", self.folder.display());
            Err(Error::new(action, cause))
        };
        if lists_memory("cgroup.subtree_control")? {
            return Ok(());
        }
        if !lists_memory("cgroup.controllers")? {
            return refuse("the memory controller is not delegated to it");
        }
        let members = read(&self.folder.join("cgroup.procs"))?;
        if !members.lines().all(is_ours) {
            return refuse("frit shares that cgroup with other programs");
        }
        let leaf = self.folder.join(LEAF);
        fs::create_dir_all(&leaf).to_do(|| format!("make {}", leaf.display()))?;
        for pid in members.lines() {
            // A step may have ended since. If anything else stays behind, the next write says so.
            let _ = write(&leaf.join("cgroup.procs"), pid);
        }
        write(&self.folder.join("cgroup.subtree_control"), "+memory")
    }

    /// A frit that was killed leaves its groups behind. The kernel removes only empty ones.
    fn remove_leftovers(&self) {
        for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            let name = entry.file_name();
            let maker = name.to_str().and_then(|name| name.strip_prefix(PREFIX)?.split('-').next());
            if maker.is_some_and(|pid| !Path::new("/proc").join(pid).exists()) {
                let _ = fs::remove_dir(entry.path());
            }
        }
    }
}

/// Whether a process is this one or descends from it, as the launcher does.
fn is_ours(pid: &str) -> bool {
    let parent = |pid: &String| {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        let parent = status.lines().find_map(|line| line.strip_prefix("PPid:"))?;
        Some(parent.trim().to_owned())
    };
    let own = process::id().to_string();
    std::iter::successors(Some(pid.to_owned()), parent).any(|pid| pid == own)
}

const PREFIX: &str = "frit-step-";
/// Where frit's own processes are, in version 2.
const LEAF: &str = "frit-self";

/// The cgroup of one step. Dropping it removes it, if its processes have ended.
pub(crate) struct MemoryGroup {
    folder: PathBuf,
    version: Version,
}

impl MemoryGroup {
    /// `None` where limits do not work.
    pub(crate) fn create(limit: u64) -> Result<Option<Self>> {
        home().ok().map(|home| Self::create_in(home, limit)).transpose()
    }

    fn create_in(home: &Home, limit: u64) -> Result<Self> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let folder = loop {
            let number = COUNT.fetch_add(1, Ordering::Relaxed);
            let folder = home.folder.join(format!("{PREFIX}{}-{number}", process::id()));
            match fs::create_dir(&folder) {
                // Left by an earlier process with this pid.
                Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => continue,
                other => other.to_do(|| format!("make {}", folder.display()))?,
            }
            break folder;
        };
        let group = Self { folder, version: home.version };

        let limit = limit.to_string();
        let (memory, extras) = match group.version {
            Version::One => {
                ("memory.limit_in_bytes", vec![("memory.memsw.limit_in_bytes", &*limit)])
            }
            Version::Two => {
                ("memory.max", vec![("memory.swap.max", "0"), ("memory.oom.group", "1")])
            }
        };
        write(&group.folder.join(memory), &limit)?;
        for (file, value) in extras {
            // A kernel that does not account for swap lacks those files.
            let file = group.folder.join(file);
            if file.exists() {
                write(&file, value)?;
            }
        }
        Ok(group)
    }

    pub(crate) fn add(&self, pid: i32) -> Result<()> {
        write(&self.folder.join("cgroup.procs"), &pid.to_string())
    }

    /// Whether the kernel killed a process here. The step's result then depends on the limit, even
    /// if its script went on and succeeded.
    pub(crate) fn ran_out(&self) -> bool {
        let events = self.folder.join(match self.version {
            Version::One => "memory.oom_control",
            Version::Two => "memory.events",
        });
        let is_kill = |line: &str| line.strip_prefix("oom_kill ").is_some_and(|count| count != "0");
        read(&events).is_ok_and(|events| events.lines().any(is_kill))
    }
}

impl Drop for MemoryGroup {
    fn drop(&mut self) {
        // What stays is removed by a later run.
        let _ = fs::remove_dir(&self.folder);
    }
}

fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).to_do(|| format!("read {}", path.display()))
}

fn write(path: &Path, text: &str) -> Result<()> {
    fs::write(path, text).to_do(|| format!("write {text} to {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const V2: &str = "42 36 0:38 / /sys/fs/cgroup rw shared:9 - cgroup2 cgroup2 rw,nsdelegate\n";

    fn home(folder: &str, version: Version) -> Option<Home> {
        Some(Home { folder: folder.into(), version })
    }

    #[test]
    fn finds_a_unified_cgroup() {
        let found = Home::locate("0::/user.slice/run-1.scope\n", V2);
        assert_eq!(found, home("/sys/fs/cgroup/user.slice/run-1.scope", Version::Two));
        assert_eq!(Home::locate("0::/\n", ""), None);
    }

    #[test]
    fn finds_the_version_1_controller_below_a_containers_mount() {
        let mounts = format!("{V2}40 36 0:36 /box /cg/memory rw - cgroup cgroup rw,memory\n");
        let found = Home::locate("4:memory:/box/job\n1:cpu:/\n0::/\n", &mounts);
        assert_eq!(found, home("/cg/memory/job", Version::One));
    }
}
