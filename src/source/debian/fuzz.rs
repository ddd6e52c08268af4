//! Fuzzes Debian's packages, their scripts and the control format.

use super::{alternatives, control, root};
use crate::fuzz::fuzz;
use crate::model::tree::{Builder, File, TreePath};
use crate::source::fuzz::{assert_whole, refusal, tar, with_checksums, with_context};
use crate::source::lock::PoolFile;

const SCRIPT: &str = "#!/bin/sh\nlib=/usr/lib\nimpl=$lib/impl\nimpl=$impl$none\nimpl=$lib/impl\n\
    if [ \"$1\" = configure ]; then\n\
    update-alternatives --install \"$lib/libx.so\" x ${impl}/libx.so 10 \\\n\
    --slave /usr/bin/x y /usr/bin/gcc;\nfi\n";

#[test]
fn packages() {
    let control = tar(&["./", "./control=Package: a\n", &format!("./postinst={SCRIPT}")]);
    let data = tar(&["./bin/gcc=1", "./usr/lib/impl/libx.so=2", "./lib64/ld>../lib/impl"]);
    let mut deb = ar::Builder::new(Vec::new());
    for (name, bytes) in
        [("debian-binary", &b"2.0\n"[..]), ("control.tar", &control), ("data.tar", &data)]
    {
        deb.append(&ar::Header::new(name.into(), bytes.len() as u64), bytes).unwrap();
    }
    let words = ["#1/9999999999", "#1/20", "//", "/0", "/99", "`\n", "__.SYMDEF"];
    with_context(|context, _| {
        fuzz("packages", &[deb.into_inner().unwrap()], &words, |bytes| {
            let file = context.store.add_bytes(&with_checksums(bytes), false).unwrap();
            let path = "pool/a.deb".to_owned().try_into()?;
            let (name, version) = ("a".into(), "1".into());
            let pin = PoolFile {
                name,
                version,
                repository: None,
                path,
                size: file.size,
                sha256: file.digest,
            };
            let package = root::unpack(context, &pin, || Ok(file)).map_err(refusal)?;
            let root = root::assemble(context.store, &[package, package]).map_err(refusal)?;
            assert_whole(context, root);
            Ok(())
        });
    });
}

#[test]
fn scripts() {
    let words = ["$", "${", "$lib", "$impl", "\nlib=$lib$lib\n", "--follower", "--install"];
    fuzz("scripts", &[SCRIPT], &words, |bytes| {
        let file =
            File { digest: crate::model::digest::Digest::of(b""), size: 0, executable: true };
        let paths = ["usr/bin/gcc", "usr/lib/impl/libx.so"].map(|p| TreePath::parse(p).unwrap());
        let mut root = Builder::default();
        paths.iter().for_each(|path| root.add_file(path.names(), file).unwrap());
        alternatives::link(&mut root, &[String::from_utf8_lossy(bytes).into_owned()])?;
        for path in &paths {
            assert_eq!(root.get(path.names()), Some(crate::model::tree::Entry::File(file)));
        }
        Ok(())
    });
}

#[test]
fn control_files() {
    let seed = "Package: hello\nVersion: 1:2.10~rc1-5+b1\nDate: Sat, 31 Jan 2026 9:00:00 UTC\n\
        # a comment\nChecksums-Sha256:\n \
        e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855 725946 hello_2.10.orig.tar.gz\n\
        Directory: pool/main/h/hello\n\nPackage: next\n";
    fuzz("control", &[seed], &["\n\n", "\n ", "~", "-", "9999"], |bytes| {
        let entry = &control::paragraphs(&String::from_utf8_lossy(bytes))[0];
        let version = control::field(entry, "Version").ok_or("no version")?;
        assert!(control::is_version(version, version));
        assert!(control::version_order(&format!("{version}~")) != control::version_order(version));
        let date = control::field(entry, "Date").and_then(control::parse_date).ok_or("no date")?;
        let _as_in_the_lock = String::from(crate::source::lock::Date(date));
        let path = control::tarball(entry, "hello", version).ok_or("no tarball")?.path;
        assert!(path.as_str().split('/').all(|part| !matches!(part, "" | "..")), "{path:?}");
        Ok(())
    });
}
