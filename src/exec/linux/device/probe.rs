//! Checks a device's profile against this host, and takes its fingerprint.

use std::collections::BTreeMap;
use std::io::{Read, Seek};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use frit_sandbox::Mount;
use nix::unistd::{AccessFlags, access};
use serde_json::{Value, json};

use super::files::HostFiles;
use crate::model::digest::Digest;
use crate::settings::DeviceProfile;

/// A GPU that has hung often hangs whatever asks it a question.
const PROBE_TIME: Duration = Duration::from_secs(60);
const PROBE_OUTPUT: u64 = 64 * 1024;

/// A profile, whether the host's settings wrote it or frit found it.
#[derive(Default)]
pub(crate) struct Found {
    pub(crate) profile: DeviceProfile,
    /// Which hardware it is, and its kernel driver's version.
    pub(crate) identity: BTreeMap<String, String>,
    /// Parts of `/sys` that the driver reads.
    pub(crate) sysfs: Vec<PathBuf>,
}

#[derive(Debug)]
pub(crate) struct Device {
    pub(crate) name: String,
    pub(crate) fingerprint: Value,
    pub(crate) mounts: Vec<Mount>,
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) files: HostFiles,
    /// Profiles that share a node are one device, whatever they are called.
    pub(crate) locks: Vec<String>,
}

impl Device {
    pub(crate) fn probe(name: &str, found: Found) -> Result<Self, String> {
        let Found { profile, identity, sysfs } = found;
        let DeviceProfile { nodes, files: places, env, probe } = profile;
        if let Some(path) = nodes
            .iter()
            .chain(places.keys())
            .chain(places.values())
            .find(|path| !path.is_absolute())
        {
            return Err(format!("{} is not an absolute path", path.display()));
        }
        let mut locks = nodes.iter().map(|node| check_node(node)).collect::<Result<Vec<_>, _>>()?;
        if locks.is_empty() {
            locks.push(Digest::of(name.as_bytes()).short());
        }
        let (files, digests) = HostFiles::read(places.values().cloned().collect())?;
        let digests: BTreeMap<String, Digest> =
            places.keys().map(|place| place.display().to_string()).zip(digests).collect();
        let mut fingerprint = json!({
            "identity": identity,
            "nodes": nodes.iter().map(|node| node.display().to_string()).collect::<Vec<_>>(),
            "files": digests,
            "env": env,
            "probe": ask(&probe)?,
        });
        fingerprint.sort_all_objects();

        let bind = |target: PathBuf, source| Mount::Bind { source, target, writable: false };
        let mut mounts: Vec<Mount> = nodes
            .into_iter()
            .map(|node| Mount::Device { source: node.clone(), target: node })
            .collect();
        mounts.extend((!sysfs.is_empty()).then(|| Mount::Tmpfs { target: "/sys".into() }));
        mounts.extend(sysfs.into_iter().map(|path| bind(path.clone(), path)));
        mounts.extend(places.into_iter().map(|(target, source)| bind(target, source)));
        Ok(Self { name: name.to_owned(), fingerprint, mounts, env, files, locks })
    }
}

/// The node's number, if a step will be able to open it.
fn check_node(node: &Path) -> Result<String, String> {
    let found = fs_err::metadata(node).map_err(|error| error.to_string())?;
    if !found.file_type().is_char_device() && !found.file_type().is_block_device() {
        return Err(format!("{} is not a device node", node.display()));
    }
    let (usable, remedy) = match frit_sandbox::step_owner() {
        Some(_) => (
            found.mode() & 0o006 == 0o006,
            "steps do not run as root; run frit as a user in its group, or open it to all",
        ),
        None => (
            access(node, AccessFlags::R_OK | AccessFlags::W_OK).is_ok(),
            "join the group that owns it",
        ),
    };
    if !usable {
        return Err(format!("a step could not open {}: {remedy}", node.display()));
    }
    Ok(found.rdev().to_string())
}

/// What a profile's own probe prints.
fn ask(command: &[String]) -> Result<String, String> {
    let Some((program, arguments)) = command.split_first() else { return Ok(String::new()) };
    let run = || -> std::io::Result<_> {
        let (mut out, mut errors) = (tempfile::tempfile()?, tempfile::tempfile()?);
        let mut probe = Command::new(program);
        let mut child = probe
            .args(arguments)
            .stdin(Stdio::null())
            .stdout(out.try_clone()?)
            .stderr(errors.try_clone()?)
            .spawn()?;
        let began = Instant::now();
        let status = loop {
            match child.try_wait()? {
                Some(status) => break status,
                None if began.elapsed() < PROBE_TIME => {
                    std::thread::sleep(Duration::from_millis(5))
                }
                // It is not waited for: a process that is stuck in a driver cannot die.
                None => return child.kill().and(Err(std::io::ErrorKind::TimedOut.into())),
            }
        };
        let said = if status.success() { &mut out } else { &mut errors };
        let mut bytes = Vec::new();
        said.rewind().and_then(|()| said.take(PROBE_OUTPUT + 1).read_to_end(&mut bytes))?;
        Ok((status, bytes))
    };
    match run().map_err(|error| format!("`{program}`: {error}"))? {
        (status, said) if !status.success() => Err(format!(
            "`{program}` ended with {status}\n{}",
            String::from_utf8_lossy(&said).trim_end()
        )),
        (_, said) if said.len() as u64 > PROBE_OUTPUT => {
            Err(format!("`{program}` printed more than 64 KiB"))
        }
        (_, said) => Ok(String::from_utf8(said)
            .unwrap_or_else(|text| text.as_bytes().escape_ascii().to_string())),
    }
}
