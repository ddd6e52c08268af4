//! Limits that take minutes or gigabytes to reach. `scripts/test -- --ignored` runs them.

use std::fs;
use std::time::{Duration, Instant};

use tar::{EntryType, Header};

use super::{capped, within};
use crate::harness::Project;
use crate::origins::{Mishap, Web, sha256};

#[test]
#[ignore = "takes a minute; `scripts/test -- --ignored` runs it"]
fn a_probe_may_take_a_minute() {
    let project = Project::new("[test.t]\nroot = ['sh']\ndevices = ['d']\nrun = ''");
    project.here.settings("devices.d.probe = ['sleep', '50']");
    capped(&project, &["test"]).ok();
    project.here.settings("devices.d.probe = ['sleep', '70']");
    capped(&project, &["test"]).exits(3).says("`sleep`: timed out");
}

#[test]
#[ignore = "takes five minutes; `scripts/test -- --ignored` runs it"]
fn a_download_is_tried_again_after_five_minutes_of_silence() {
    let project = Project::new("");
    let web = Web::serve(project.outside("web"));
    web.put("a", "bytes");
    web.suffer([Mishap::Silence]);
    project.recipe(&format!("[source.a]\nurl = '{}/a'\nsha256 = '{}'", web.url, sha256(b"bytes")));
    let began = Instant::now();
    capped(&project, &["build", "a"]).ok();
    assert!(began.elapsed() >= Duration::from_secs(300));
    assert_eq!(web.requests(), ["/a", "/a"]);
    assert_eq!(project.read("frit-out/a/a"), "bytes");
}

/// Unpacks an archive of these folders within so much memory, and expects a refusal.
#[track_caller]
fn has_too_many(folders: impl Iterator<Item = String>, mib: u64) {
    let project = Project::new("source.src.path = 'a.tar.zst'");
    let file = fs::File::create(project.path("a.tar.zst")).unwrap();
    let mut archive = tar::Builder::new(zstd::Encoder::new(file, 1).unwrap());
    for name in folders {
        let mut header = Header::new_gnu();
        header.set_entry_type(EntryType::Directory);
        header.set_size(0);
        archive.append_data(&mut header, name, std::io::empty()).unwrap();
    }
    archive.into_inner().unwrap().finish().unwrap();
    within(mib, project.command(&["build", "src"])).exits(1).says("more than 5,000,000 entries");
}

#[test]
#[ignore = "takes minutes and 4 GiB; `scripts/test -- --ignored` runs it"]
fn an_archive_may_not_pass_five_million_entries() {
    has_too_many((0..5_000_001).map(|n| n.to_string()), 1024);
    // The costliest shape, where each entry is a folder with one other in it.
    has_too_many((0..10_001).map(|n| format!("{n}{}", "/d".repeat(499))), 4096);
}
