//! The limits of folders, archives, downloads, patches and submodules.

use std::fs;

use tar::{EntryType, Header};

use super::capped;
use crate::git::git;
use crate::harness::{Project, Ran};
use crate::origins::{Web, gzip, sha256, tar};

const SRC: &str = "[source.src]\npath = 'src'\n";

#[test]
fn a_source_may_have_512_levels_and_no_more() {
    let project = Project::new(SRC);
    project.write(&format!("src/{}f", "d/".repeat(511)), "x");
    capped(&project, &["plan", "src"]).ok();
    project.write(&format!("src/{}f", "d/".repeat(512)), "x");
    capped(&project, &["build", "src"]).exits(1).says("more than 512 levels");
}

/// Not copied out: the host's own limit on a path is no concern here.
#[track_caller]
fn unpack(archive: &[u8], settings: &str) -> Ran {
    let project = Project::new(
        "source.src = { path = 'a.tar', skip = ['aside*'] }\n\
         test.t = { root = ['sh'], inputs.src = 'src', run = '' }",
    );
    project.here.settings(settings);
    project.write("a.tar", archive);
    capped(&project, &["test"])
}

pub(super) fn links(links: impl IntoIterator<Item = (String, String)>) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, target) in links {
        let mut header = Header::new_gnu();
        header.set_entry_type(EntryType::Symlink);
        header.set_size(0);
        archive.append_link(&mut header, name, target).unwrap();
    }
    archive.into_inner().unwrap()
}

#[test]
fn names_targets_and_levels_in_an_archive_have_ends() {
    let link = |name: String, target: usize| unpack(&links([(name, "t".repeat(target))]), "");
    link("n".repeat(255), 4095).ok();
    link("n".repeat(256), 1).exits(1).says("cannot be the name of a file");
    link("n".into(), 4096).exits(1).says("1 to 4095 bytes");
    link("d/".repeat(511) + "n", 1).ok();
    link("d/".repeat(512) + "n", 1).exits(1).says("more than 512 levels");
}

#[test]
fn what_an_archive_claims_is_refused_before_it_is_read() {
    let claiming = |kind, size| {
        let mut header = Header::new_gnu();
        header.set_path("big").unwrap();
        header.set_entry_type(kind);
        header.set_size(size);
        header.set_cksum();
        unpack(&gzip(&[header.as_bytes(), &vec![b'x'; 5 << 20][..]].concat()), "").exits(1)
    };
    claiming(EntryType::Regular, (64 << 30) + 1).says("more than 64 GiB");
    claiming(EntryType::GNULongName, (4 << 20) + 1).says("a header is longer than 4 MiB");
    claiming(EntryType::XHeader, 1 << 40).says("a header is longer than 4 MiB");
}

#[test]
fn max_unpacked_bounds_an_archive_and_a_download() {
    let limit = "max-unpacked = '1KiB'";
    let of_size = |size: usize| gzip(&tar(&["a: ", &format!("b: {}", "x".repeat(size - 2))]));
    unpack(&of_size(1024), limit).ok();
    unpack(&of_size(1025), limit).exits(1).says("more than 1 KiB").says("`max-unpacked`");

    let download = |size: usize| {
        let (project, bytes) = (Project::new(""), vec![b'x'; size]);
        let web = Web::serve(project.outside("web"));
        web.put("a", &bytes);
        project.recipe(&format!(
            "[source.a]\nurl = '{}/a'\nsha256 = '{}'",
            web.url,
            sha256(&bytes)
        ));
        project.here.settings(limit);
        capped(&project, &["build", "a"])
    };
    download(1024).ok();
    download(1025).exits(1).says("it is longer than 1 KiB");
}

#[test]
fn a_hard_link_may_lead_through_three_entries_that_are_left_out() {
    let chain = |length: usize| {
        let mut entries = vec!["aside1: text".to_owned()];
        entries.extend((1..length).map(|n| format!("aside{} => aside{n}", n + 1)));
        entries.push(format!("kept => aside{length}"));
        unpack(&tar(&entries.iter().map(String::as_str).collect::<Vec<_>>()), "")
    };
    chain(3).ok();
    chain(4).exits(1).says("its hard links lead from one to the next");
}

#[test]
fn a_patch_may_not_pass_256_mib_nor_be_endless() {
    let project = Project::new(&format!("{SRC}patches = ['a.patch']"));
    project.write("src/a", "");
    let path = project.path("a.patch");
    fs::File::create(&path).unwrap().set_len((256 << 20) + 1).unwrap();
    capped(&project, &["build", "src"]).exits(2).says("a.patch: it is larger than 256 MiB");
    fs::remove_file(&path).unwrap();
    nix::unistd::mkfifo(&path, nix::sys::stat::Mode::S_IRWXU).unwrap();
    capped(&project, &["build", "src"]).exits(2).says("not a regular file");
}

/// One repository, each of whose commits has the one before it as a submodule.
#[test]
fn submodules_may_nest_32_deep() {
    let project = Project::new("");
    let repository = project.outside("repository");
    fs::create_dir(&repository).unwrap();
    let git = |arguments: &[&str]| git(repository.as_ref(), arguments);
    let url = format!("file://{repository}");
    fs::write(
        format!("{repository}/.gitmodules"),
        format!("[submodule \"s\"]\npath = s\nurl = {url}\n"),
    )
    .unwrap();
    git(&["init"]);
    git(&["add", ".gitmodules"]);
    let commits = Vec::from_iter((0..=33).map(|_| {
        git(&["commit", "--message", "deeper"]);
        let commit = git(&["rev-parse", "HEAD"]);
        git(&["update-index", "--add", "--cacheinfo", &format!("160000,{commit},s")]);
        commit
    }));
    let build = |commit: &str| {
        project.recipe(&format!("[source.a]\ngit = '{url}'\nref = '{commit}'\nsubmodules = true"));
        capped(&project, &["build", "a"])
    };
    build(&commits[32]).ok();
    build(&commits[33]).exits(1).says("nested too deeply");
}
