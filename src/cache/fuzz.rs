//! Fuzzes what a cache holds. Mutations are made beneath the compression, and where a signature or
//! a digest would stop them, they get a good one.

use std::path::PathBuf;

use base64::Engine;
use serde_json::value::RawValue;

use super::entry::{Blob, Entry};
use super::keys::Purpose;
use super::manifest::Manifest;
use super::{Caches, ChannelCell, Error, Keys, LayerPart, Options, Publication, codec, gc, layout};
use crate::fuzz::{Refusal, fuzz};
use crate::model::derivation::{Derivation, Script};
use crate::model::digest::Digest;
use crate::model::event::Events;
use crate::model::record::Record;
use crate::model::tree::{Dir, File, LinkTarget, Name, Node};
use crate::settings::Settings;
use crate::store::{Hit, Store};

/// A folder cache with one record, which a channel names.
pub(crate) struct Lab {
    folder: tempfile::TempDir,
    keys: Keys,
    hit: Hit,
}

impl Lab {
    pub(crate) fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let keys = Keys::from_secret(&format!("frit-secret-1:{}", "A".repeat(43)), "").unwrap();
        let store = Store::open(&folder.path().join("builder")).unwrap();
        let file = |bytes: &[u8]| Node::File(store.add_bytes(bytes, false).unwrap());
        let notes = store.add_dir(Dir([(Name::fixed("log"), file(b"a log"))].into())).unwrap();
        let entries = [
            ("a", file(b"small")),
            ("b", file(b"other")),
            ("large", file(&vec![7; codec::FRAME as usize])),
            ("link", Node::Link(LinkTarget::new("a").unwrap())),
            ("sub", Node::Dir(notes)),
        ];
        let output = Dir(entries.map(|(name, node)| (Name::fixed(name), node)).into());
        let hit = store.add_record(&record(store.add_dir(output).unwrap(), notes), None).unwrap();
        let cell = ChannelCell {
            name: "cell".into(),
            cell: vec![("axis".into(), "value".into())],
            kind: "build".into(),
            record: hit.clone(),
            recipe: Some(notes),
            runtime: vec![vec![LayerPart { at: "usr".into(), cell: 0, sub_path: "sub".into() }]],
        };
        let lab = Self { folder, keys, hit };
        let pins = [("src".into(), "abc".into())].into();
        lab.caches(&store).publish("main", Publication { cells: vec![cell], pins }).unwrap();
        lab.caches(&store).append("run", b"an outcome").unwrap();
        lab
    }

    fn url(&self) -> String {
        self.folder.path().join("cache").display().to_string()
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join("cache").join(layout::FORMAT).join(name)
    }

    pub(crate) fn caches<'a>(&self, store: &'a Store) -> Caches<'a> {
        let (settings, events) = (Settings::default(), Events::new(|_| {}));
        Caches::open(store, &settings, &self.keys, &events, &[self.url()], Options::default())
            .unwrap()
    }

    fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    fn write(&self, name: &str, bytes: &[u8]) {
        std::fs::write(self.path(name), bytes).unwrap();
    }

    /// `gc` reads entries and channels too, and without their signatures.
    fn plan_gc(&self) {
        let collector =
            gc::Collector::open(&self.url(), &Settings::default(), &Events::new(|_| {}));
        let policy = gc::Retention { max_size: Some(1), dry_run: true, ..gc::Retention::default() };
        let _ = collector.unwrap().collect(policy);
    }

    fn body(&self, name: &str) -> String {
        super::list::unverified::<Box<RawValue>>(&self.read(name)).unwrap().get().to_owned()
    }

    fn write_signed(&self, name: &str, body: &[u8]) -> Result<(), Refusal> {
        let body = str::from_utf8(body)?.trim();
        let (signer, signature) = self.keys.sign(Purpose::Document, &format!("{name}\n{body}"))?;
        let head = format!(r#""version":1,"signer":"{signer}","signature":"{signature}""#);
        self.write(name, format!(r#"{{{head},"nonce":"","body":{body}}}"#).as_bytes());
        Ok(())
    }
}

fn record(output: Digest, notes: Digest) -> Record {
    let script = Script {
        run: "make".into(),
        root: vec![notes],
        inputs: [("src".into(), Node::Dir(notes))].into(),
        env: [("A".into(), "b".into())].into(),
        host: [("cpu".into(), serde_json::json!({"model": 1}))].into(),
        ..Script::default()
    };
    Record {
        finished: 1,
        ..Record::new(&Derivation::Script(script.into()), output, notes, "a", 1.5)
    }
}

/// What a cache sends is never taken for the user's or the store's mistake.
fn refusal(error: Error) -> Refusal {
    assert!(matches!(error, Error::Damaged(_) | Error::Channel { .. }), "{error:?}");
    assert!(!error.to_string().contains(char::is_control), "{error:?}");
    error.into()
}

#[test]
fn records() {
    #[derive(serde::Deserialize)]
    struct Parts {
        key: String,
        derivation: Box<RawValue>,
    }
    let seed = record(Digest::of(b"output"), Digest::of(b"notes")).encode();
    let words = [r#""shard":{"index":1,"of":0},"#, r#""caches":["a"],"#, "builtin", "\\ud800"];
    fuzz("records", &[seed], &words, |bytes| {
        let text = str::from_utf8(bytes)?;
        let _ = Record::decode(text);
        let Parts { key, derivation } = serde_json::from_str(text)?;
        let right = Derivation::key_of(derivation.get());
        let record = Record::decode(&text.replacen(&key, &right.to_string(), 1))?;
        assert_eq!(Record::decode(&record.encode()).unwrap().key, record.key);
        let derivation = record.derivation()?;
        assert_eq!(derivation.key(), Derivation::key_of(derivation.encode().get()));
        Ok(())
    });
}

#[test]
fn manifests() {
    let file =
        |size| Node::File(File { digest: Digest::of(&[size as u8]), size, executable: true });
    let empty = Dir::default();
    let entries = [("a", file(5)), ("b", file(codec::PART + 1)), ("c", Node::Dir(empty.digest()))];
    let top = Dir(entries.map(|(name, node)| (Name::fixed(name), node)).into()).encode();
    let places = r#"{"frames":[{"pack":0,"start":0,"end":90,"holds":12}],"small":[[0,7]],
        "large":[{"plain":[0,1],"base":null,"deltas":[1,null]}]}"#;
    let blobs = [Blob::of(&[0; 100]), Blob::of(&[1; 100])];
    fuzz("manifests", &[[&top, places.as_bytes()].concat()], &[], |bytes| {
        let end = bytes.windows(2).rposition(|pair| pair == b"{\"").ok_or("no places")?;
        let end = bytes[..end].windows(4).position(|four| four == b"{\"fr").unwrap_or(end);
        let (top, places) = bytes.split_at(end);
        let pieces = [top, &empty.encode(), &empty.encode(), places];
        let framed = pieces.map(|piece| [&(piece.len() as u32).to_be_bytes(), piece].concat());
        let roots = [Digest::of(top), empty.digest()];
        let packed = codec::compress(&framed.concat(), Default::default())?;
        let read = Manifest::decode(&packed[..], roots, &blobs).map_err(refusal)?;
        let (written, blobs) = read.encode()?;
        assert_eq!(Manifest::decode(&written[..], roots, &blobs).unwrap().places, read.places);
        Ok(())
    });
}

/// An empty store gets the right record and the right bytes, or nothing.
#[test]
fn entries() {
    let lab = Lab::new();
    let name = layout::record(lab.hit.key);
    let stored = lab.read(&name);
    let inline = Entry::decode(&stored).unwrap().inline;
    let line = &stored[..stored.len() - inline.len()];
    let manifest = zstd::decode_all(&inline[..]).unwrap();
    let at = manifest.windows(9).position(|nine| nine == b"{\"frames\"").unwrap();
    let (listings, places) = (&manifest[..at - 4], &manifest[at..]);
    // The signed part is left as it is, and so are the listings, which it names.
    let (signed, blobs) = line.split_at(str::from_utf8(line).unwrap().find("\"blobs\"").unwrap());
    let base = format!(r#"{{"digest":"{}","size":5,"executable":false}}"#, Digest::of(b"small"));
    let with_base = str::from_utf8(places).unwrap().replace("[null]", "[0]").replace("null", &base);
    let seeds = [places, with_base.as_bytes()].map(|places| [blobs, places].concat());
    fuzz("entries", &seeds, &["\"manifest\"", "2", "3"], |bytes| {
        let end = bytes.iter().position(|byte| *byte == b'\n').ok_or("one line")?;
        let (blobs, places) = bytes.split_at(end + 1);
        let manifest = [listings, &(places.len() as u32).to_be_bytes(), places].concat();
        let entry = [signed, blobs, &codec::compress(&manifest, Default::default())?].concat();
        Entry::decode(&entry).map_err(refusal)?;
        lab.write(&name, &entry);
        lab.plan_gc();
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path()).unwrap();
        let caches = lab.caches(&store);
        let hit = caches.lookup(lab.hit.key).unwrap().ok_or("no hit")?;
        assert_eq!(hit.output, lab.hit.output);
        let is_whole = caches.fetch(&hit, &Node::Dir(hit.output), "cell").unwrap();
        for file in store.files_of(&Node::Dir(hit.output)).unwrap() {
            if is_whole || store.has_file(&file).unwrap() {
                assert_eq!(Digest::of(&store.read_file(&file).unwrap()), file.digest);
            }
        }
        Ok(())
    });
}

#[test]
fn channels() {
    let lab = Lab::new();
    let store = Store::open(&lab.folder.path().join("runner")).unwrap();
    let name = "channels/main/1";
    fuzz("channels", &[lab.body(name)], &["\\u001b", "[]"], |bytes| {
        lab.write_signed(name, bytes)?;
        lab.plan_gc();
        let channel = lab.caches(&store).channel(&"main".parse()?).map_err(refusal)?;
        for cell in &channel.publication.cells {
            assert_eq!(cell.record.output, lab.hit.output, "{}", cell.label());
        }
        Ok(())
    });
}

#[test]
fn a_channel_cannot_ask_for_gigabytes() {
    let lab = Lab::new();
    let store = Store::open(&lab.folder.path().join("runner")).unwrap();
    let mut body: serde_json::Value = serde_json::from_str(&lab.body("channels/main/1")).unwrap();
    body["cells"][0]["record"]["entry"]["size"] = u32::MAX.into();
    assert!(lab.write_signed("channels/main/1", body.to_string().as_bytes()).is_ok());
    let refused = lab.caches(&store).channel(&"main".parse().unwrap()).err().unwrap();
    assert!(refused.to_string().contains("too large"), "{refused}");
}

#[test]
fn collections() {
    let lab = Lab::new();
    let store = Store::open(&lab.folder.path().join("runner")).unwrap();
    let name = format!("{}/1", layout::collection("run"));
    let (size, packed): (u64, String) = serde_json::from_str(&lab.body(&name)).unwrap();
    let base64 = base64::engine::general_purpose::STANDARD;
    let seed = [format!("{size} ").into_bytes(), base64.decode(packed).unwrap()].concat();
    fuzz("collections", &[seed], &[], |bytes| {
        let (size, packed) = bytes.split_at(bytes.iter().position(|b| *b == b' ').ok_or("size")?);
        let body = format!("[{},\"{}\"]", str::from_utf8(size)?, base64.encode(&packed[1..]));
        lab.write_signed(&name, body.as_bytes())?;
        lab.caches(&store).collection("run").unwrap().pop().map(drop).ok_or("refused".into())
    });
}

/// No index or pointer, whatever it says, makes a reader fail or find what is not there.
#[test]
fn hints() {
    let lab = Lab::new();
    let store = Store::open(&lab.folder.path().join("runner")).unwrap();
    let names = [layout::cell("", "cell:axis=value"), "channels/main/last".into()];
    fuzz("hints", &names.clone().map(|name| lab.read(&name)), &[], |bytes| {
        names.iter().for_each(|name| lab.write(name, bytes));
        lab.plan_gc();
        let caches = lab.caches(&store);
        assert_eq!(caches.channel(&"main".parse()?).unwrap().name.number, Some(1));
        let recent = caches.recent("cell:axis=value").unwrap();
        assert!(recent.iter().all(|record| record.key == lab.hit.key));
        Ok(())
    });
}
