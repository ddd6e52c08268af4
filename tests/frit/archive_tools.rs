//! Archives that GNU tar, zip, 7-Zip and the compressors write as the tests run.

use std::process::Command;

use crate::harness::{Project, Ran, tool};
use crate::origins::tree_of;

/// `top` has a little of everything, and `sparse` has files with holes.
const FILES: &str = r#"
mkdir -p top/empty sparse
echo 1 > top/a; ln top/a top/hard; ln -s a top/link; echo 2 > top/run; chmod +x top/run; echo 3 > top/größe
for block in $(seq 1 60); do echo $block | dd of=sparse/many bs=8K seek=$block conv=notrunc status=none; done
truncate -s 1M sparse/only-a-hole; echo start > "sparse/$(printf %0120d 0)"; truncate -s +100001 sparse/0*
ln sparse/many sparse/same
"#;

/// Runs commands in the project's folder, which each write the archive that they are paired with.
fn with_archives(prepare: &str, archives: &[(&str, &str)], more_keys: &str) -> Project {
    let source =
        |(name, _): &(&str, _)| format!("[source.'{name}']\npath = '{name}'\n{more_keys}\n");
    let project = Project::new(&format!(
        "[project]\nformat = 2\n{}",
        String::from_iter(archives.iter().map(source))
    ));
    let commands = archives.iter().map(|(name, command)| format!("A={name}; {command}\n"));
    let script = format!("{FILES}{prepare}\n{}", String::from_iter(commands));
    let mut bash = Command::new(tool("bash"));
    Ran::from(bash.args(["-euc", &script]).current_dir(project.dir()).output().unwrap()).ok();
    project
}

/// Each archive holds `folder`, and must give the tree that the folder itself gives.
#[track_caller]
fn assert_unpack_to(folder: &str, prepare: &str, archives: &[(&str, &str)]) {
    let project = with_archives(prepare, archives, "strip = 1");
    let recipe = project.read("frit.toml");
    project.write("frit.toml", format!("{recipe}[source.folder]\npath = '{folder}'\n"));
    let names = Vec::from_iter(archives.iter().map(|(name, _)| *name));
    let ran = project.json(&[&["plan", "folder"], &names[..]].concat()).ok();
    for name in names {
        assert_eq!(ran.field(name, "output"), ran.field("folder", "output"), "{name}");
    }
}

#[test]
fn every_format_of_gnu_tar_is_read() {
    assert_unpack_to("top", "", &[("v7.tar", "tar --format=v7 -cf $A top")]);
    let long = "mkdir top/$(printf %090d 0); echo 4 > top/$(printf %090d 0)/$(printf %090d 1)";
    assert_unpack_to(
        "top",
        long,
        &[
            ("oldgnu.tar", "tar --format=oldgnu -cf $A top"),
            ("gnu.tar", "tar --format=gnu -cf $A top"),
            ("ustar.tar", "tar --format=ustar -cf $A top"),
            ("pax.tar", "tar --format=pax --xattrs --pax-option=comment=global -cf $A top"),
            ("label.tar", "tar --format=gnu --label=volume -cf $A top"),
            ("pax-label.tar", "tar --format=pax --label=volume -cf $A top"),
            ("incremental.tar", "tar --format=gnu --listed-incremental=state -cf $A top"),
            ("pax-incremental.tar", "tar --format=pax --incremental -cf $A top"),
            ("twice.tar", "tar -cf $A top top/a top/run"),
            ("newer.tar", "echo 0 > top/run; tar -cf $A top; echo 2 > top/run; tar -rf $A top/run"),
            ("joined.tar", "tar -cf $A top/run; tar -Af $A gnu.tar"),
            ("large-numbers.tar", "tar --format=gnu --owner=a:3000000 --mtime=@-1 -cf $A top"),
        ],
    );
}

#[test]
fn sparse_files_get_their_holes_back() {
    let is_sparse = "tar -cSf $A sparse $OPTIONS; test $(stat -c %s $A) -lt 400000";
    let pax = |version| format!("OPTIONS='-H pax --sparse-version={version}'; {is_sparse}");
    assert_unpack_to(
        "sparse",
        "",
        &[
            ("gnu.tar", &format!("OPTIONS='-H gnu'; {is_sparse}")),
            ("0.0.tar", &pax("0.0")),
            ("0.1.tar", &pax("0.1")),
            ("1.0.tar", &pax("1.0")),
        ],
    );
}

#[test]
fn holes_count_against_the_limit_and_a_wrong_map_is_damage() {
    let archives = [
        ("a.tar", "tar -H pax -cSf $A sparse/only-a-hole"),
        ("b.tar", "tar -H pax -cS sparse/many | sed 's/^16384$/06384/' > $A"),
    ];
    let project = with_archives("", &archives, "");
    project.frit(&["build", "b.tar"]).exits(1).says("the map of a sparse file");
    project.here.settings("max-unpacked = '100KiB'");
    project.frit(&["build", "a.tar"]).exits(1).says("which is the limit");
}

#[test]
fn every_compression_is_read() {
    for program in ["gzip", "bzip2", "xz", "lzip", "zstd", "pzstd", "compress"] {
        tool(program);
    }
    // Enough to fill the table of `compress`, and then unlike enough that it clears it.
    let large = "(seq 1 50000; seq 1 30000 | tr 0-9 a-j) > top/large; tar -cf plain top";
    assert_unpack_to(
        "top",
        large,
        &[
            ("a.tar.gz", "gzip -1 < plain > $A"),
            ("a.tz2", "bzip2 -1 < plain > $A"),
            ("a.tar.xz", "xz -0 --x86 --lzma2=preset=0 --block-size=100K < plain > $A"),
            ("a.tar.lzma", "xz -0 --format=lzma < plain > $A"),
            ("a.tar.lz", "lzip -0 --member-size=100kB < plain > $A"),
            ("a.tar.Z", "compress < plain > $A"),
            ("narrow.taz", "compress -b 12 < plain > $A"),
            ("a.tar.zst", "zstd < plain > $A"),
            ("long.tar.zst", "zstd -1 --single-thread --long=31 --zstd=ldmHashLog=10 < plain > $A"),
            ("parallel.tzst", "pzstd -q -p 2 < plain > $A"),
        ],
    );
}

#[test]
fn every_form_of_zip_is_read() {
    for program in ["zip", "7zz"] {
        tool(program);
    }
    assert_unpack_to(
        "top",
        "seq 1 1000 > top/large; rm top/link",
        &[
            ("a.zip", "zip -qr $A top"),
            ("stored.zip", "zip -qr0 $A top"),
            ("bzip2.zip", "zip -qr -Z bzip2 $A top"),
            ("zip64.zip", "zip -qr -fz $A top"),
            ("streamed.zip", "zip -qr - top | cat > $A"),
            ("comment.zip", "echo remark | zip -qrz $A top"),
            ("prefixed.zip", "(echo '#!/bin/sh'; cat a.zip) > $A"),
            ("self-extracting.zip", "cp prefixed.zip $A; zip -qA $A"),
            ("deflate64.zip", "LC_ALL=C.UTF-8 7zz a -mm=Deflate64 $A top"),
        ],
    );
    assert_unpack_to("top", "", &[("links.zip", "zip -qry $A top")]);
    // Neither has a signature at its start, and only the tar is meant.
    assert_unpack_to(
        "top",
        "zip -q top/z.zip top/a",
        &[("v7.tar", "tar -H v7 --sort=name -cf $A top")],
    );
    let project = with_archives("", &[("secret.zip", "zip -qr -P word $A top")], "");
    project.frit(&["build", "secret.zip"]).exits(1).says("Password required");
}

/// No tool of today writes PKZIP 1's methods, so a stored entry is relabelled, and unzip checks it.
#[test]
fn a_shrunk_zip_entry_is_read() {
    let project = with_archives("", &[("a.zip", r"printf '1\24\0' > a; zip -q0X $A a")], "");
    let mut zip = std::fs::read(project.path("a.zip")).unwrap();
    // Those three bytes are the codes for `1` and a line feed, of nine bits each.
    let mut crc = flate2::Crc::new();
    crc.update(b"1\n");
    let central = zip.windows(4).position(|four| four == b"PK\x01\x02").unwrap();
    for method in [8, central + 10] {
        zip[method] = 1;
        zip[method + 6..][..4].copy_from_slice(&crc.sum().to_le_bytes());
        zip[method + 14] = 2;
    }
    project.write("a.zip", zip);
    let unzip = Command::new(tool("unzip")).arg("-p").arg(project.path("a.zip")).output();
    assert_eq!(Ran::from(unzip.unwrap()).ok().stdout, "1\n");
    assert_eq!(tree_of(&project.here, "a.zip"), ["a: 1"]);
}

#[test]
fn format_1_keeps_an_lzma_archive_as_one_file() {
    let project = Project::new("source.src.path = 'a.tar.lzma'");
    project.write("a.tar.lzma", "any bytes");
    project.frit(&["build", "src"]).ok();
    assert_eq!(project.read("frit-out/src/a.tar.lzma"), "any bytes");
}
