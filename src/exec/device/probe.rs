//! Checks a device's profile against this host, and takes its fingerprint.

use std::collections::BTreeMap;
use std::io::{Read, Seek};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::files::HostFiles;
use super::found::Found;
use crate::exec::platform::{self, Mount};
use crate::model::digest::Digest;
use crate::settings::DeviceProfile;

/// A GPU that has hung often hangs whatever asks it a question.
const PROBE_TIME: Duration = Duration::from_secs(60);
const PROBE_OUTPUT: u64 = 64 * 1024;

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
        let Found { profile, identity, shared_nodes, optional_nodes, unhashed, generated } = found;
        let DeviceProfile { mut nodes, files: places, env, probe, card: _ } = profile;
        // On Windows a file stays where it is, and its key is only a name for it.
        let targets = places.keys().filter(|_| cfg!(unix));
        if let Some(path) =
            nodes.iter().chain(targets).chain(places.values()).find(|path| !path.is_absolute())
        {
            return Err(format!("{} is not an absolute path", path.display()));
        }
        let mut locks =
            nodes.iter().map(|node| platform::check_node(node)).collect::<Result<Vec<_>, _>>()?;
        if locks.is_empty() {
            locks.push(Digest::of(name.as_bytes()).short());
        }
        let (files, digests) = HostFiles::read(places.values().cloned().collect())?;
        let made = generated.iter().map(|(place, text)| (place, Digest::of(text.as_bytes())));
        let digests = places.keys().zip(digests).chain(made);
        let digests: BTreeMap<String, Digest> =
            digests.map(|(place, digest)| (place.display().to_string(), digest)).collect();
        let mut fingerprint = json!({
            "identity": identity,
            "nodes": nodes.iter().map(|node| node.display().to_string()).collect::<Vec<_>>(),
            "files": digests,
            "env": env,
            "probe": ask(&probe)?,
        });
        fingerprint.sort_all_objects();

        shared_nodes.iter().try_for_each(|node| platform::check_node(node).map(drop))?;
        let usable = optional_nodes.into_iter().filter(|node| platform::check_node(node).is_ok());
        for node in shared_nodes.into_iter().chain(usable) {
            if !nodes.contains(&node) {
                nodes.push(node);
            }
        }
        let mounts = platform::mounts_for(nodes, unhashed, places, generated);
        Ok(Self { name: name.to_owned(), fingerprint, mounts, env, files, locks })
    }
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
