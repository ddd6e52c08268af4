//! The lock's text, and how writers meet in it.

use super::*;
use crate::model::derivation::Script;

pub(super) const TEXT: &str = r#"# Written by frit. Commit this file; `frit lock --update` moves its pins.
version = 1

[[git]]
url = "https://example.org/jit.git"
ref = "main"
commit = "0123456789abcdef0123456789abcdef01234567"
time = 1700000000

[[debian]]
package = "hello"
suite = "trixie"
date = "2026-01-31T12:00:00Z"
file = { name = "hello", version = "2.10-5", path = "pool/main/h/hello/hello_2.10.orig.tar.gz", size = 7, sha256 = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855" }

[[packages]]
suite = "trixie"
architecture = "amd64"
base = false
install = ["zlib1g"]
date = "2026-01-31T12:00:00Z"
files = [
  { name = "zlib1g", version = "1:1.3", path = "pool/main/z/zlib/zlib1g_1.3_amd64.deb", size = 9, sha256 = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855" },
]

[[fetch]]
step = "crates:side=base"
key = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
output = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
"#;

fn parse(text: &str) -> Result<Pins, Error> {
    Pins::parse(Path::new("frit.lock"), text.as_bytes())
}

#[test]
fn the_text_round_trips_however_it_was_saved() {
    let pins = parse(TEXT).unwrap();
    assert_eq!(pins.to_text(), TEXT);
    assert_eq!(parse(&format!("\u{feff}{}", TEXT.replace('\n', "\r\n"))).unwrap(), pins);
    assert_eq!(serde_json::from_str::<Pins>(&serde_json::to_string(&pins).unwrap()).unwrap(), pins);
}

#[test]
fn faults_are_placed_and_explained() {
    let message =
        |from: &str, to: &str| parse(&TEXT.replacen(from, to, 1)).unwrap_err().to_string();
    assert_eq!(message("pool/main/z", "../z"), "frit.lock:23: expected a path inside a mirror");
    assert!(
        message("0123456789abcdef", "--upload-pack=xx").starts_with("frit.lock:7: expected the 40")
    );
    assert!(message("[[debian]]", "<<<<<<< HEAD").starts_with("frit.lock:10: a merge conflict"));
    assert!(message("version = 1", "version = 2\nnew = 1").contains("upgrade frit"));
    let second = &TEXT[TEXT.find("[[fetch]]").unwrap()..].replace("ba78", "0000");
    assert!(
        parse(&format!("{TEXT}{second}")).unwrap_err().to_string().contains("two different pins")
    );
}

#[test]
fn writers_that_began_together_keep_each_others_pins() {
    let folder = tempfile::tempdir().unwrap();
    let options = Options { write_lock: true, ..Options::default() };
    let open = || Lock::open(folder.path(), &options, Events::new(|_| {})).unwrap();
    let digests: Vec<_> = (0..8).map(|index| Digest::of(&[index])).collect();
    let fetch = |digest: &Digest| {
        Derivation::Script(Script { root: vec![*digest], ..Script::default() }.into())
    };
    let writers: Vec<_> = digests.iter().map(|digest| (open(), *digest)).collect();
    std::thread::scope(|scope| {
        for (lock, digest) in &writers {
            scope.spawn(|| lock.pin_fetch("step", &fetch(digest), *digest).unwrap());
        }
    });
    let lock = open();
    assert!(digests.iter().all(|digest| lock.fetch_pin("step", &fetch(digest)) == Some(*digest)));
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[test]
fn a_number_that_could_not_be_written_back_is_refused() {
    for (old, line) in [("1700000000", 8), ("7, sha", 14)] {
        let new = old.replacen(old.split(',').next().unwrap(), &u64::MAX.to_string(), 1);
        let error = parse(&TEXT.replace(old, &new)).unwrap_err();
        assert_eq!(error.to_string(), format!("frit.lock:{line}: it is too large"));
    }
}
