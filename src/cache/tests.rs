//! Properties of the readers: whatever a cache sends gives an error or the truth, and no panic.

use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::codec::{self, FRAME, PART, WINDOW};
use super::entry::{Blob, Entry};
use super::keys::{Keys, Purpose};
use super::layout::Object;
use super::manifest::{FileLocation, Frame, Manifest, Parts, contents};
use super::packing::Packing;
use crate::model::derivation::{Builtin, Derivation};
use crate::model::digest::Digest;
use crate::model::record::{Provenance, Record};
use crate::model::tree::{Dir, File, Name, Node, Tree};

/// Each step adds a file of some size, or a folder that holds all that was added before.
fn trees() -> impl Strategy<Value = Tree> {
    let size = prop_oneof![0..3u64, 0..FRAME, FRAME..5 * PART];
    prop::collection::vec(("[a-d]{1,2}", prop::option::of(size), any::<bool>()), 0..12).prop_map(
        |steps| {
            let (mut dirs, mut top) = (std::collections::BTreeMap::new(), Dir::default());
            for (name, size, executable) in steps {
                dirs.insert(top.digest(), Arc::new(top.clone()));
                let file =
                    |size: u64| File { digest: Digest::of(&size.to_be_bytes()), size, executable };
                let node = size.map_or(Node::Dir(top.digest()), |size| Node::File(file(size)));
                top.0.insert(Name::fixed(&name), node);
            }
            dirs.insert(top.digest(), Arc::new(top.clone()));
            Tree::load(top.digest(), |digest| {
                Ok::<_, crate::model::tree::Error>(dirs.get(&digest).cloned())
            })
            .unwrap()
        },
    )
}

fn manifest(trees: [Tree; 2]) -> Manifest {
    let place = |file: &File| {
        let blob = Blob { digest: file.digest, size: 100 };
        if !Packing::Fine.is_large(file) {
            let frame = Frame { pack: blob, start: 7, end: 100, holds: FRAME as u32 };
            return FileLocation::Packed {
                frame: frame.into(),
                offset: (FRAME - file.size) as u32,
            };
        }
        let parts = 0..codec::part_count(file);
        let deltas = parts.clone().map(|part| (part % 2 == 0).then_some(blob)).collect();
        FileLocation::Parts(
            Parts { plain: parts.map(|_| blob).collect(), base: Some(*file), deltas }.into(),
        )
    };
    let places = contents(&trees).iter().map(|file| (file.digest, place(file))).collect();
    Manifest { trees, places, packing: Packing::Fine }
}

fn edits() -> impl Strategy<Value = Vec<(prop::sample::Index, Option<u8>)>> {
    let byte = prop_oneof![any::<u8>(), b'0'..=b'9'];
    prop::collection::vec((any::<prop::sample::Index>(), prop::option::of(byte)), 1..4)
}

/// Changes or removes bytes.
fn edited(mut bytes: Vec<u8>, edits: &[(prop::sample::Index, Option<u8>)]) -> Vec<u8> {
    for (index, byte) in edits {
        let at = index.index(bytes.len());
        bytes.splice(at..=at, *byte);
    }
    bytes
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_manifest_reads_back(output in trees(), notes in trees()) {
        let (roots, written) = ([output.digest(), notes.digest()], manifest([output, notes]));
        let (bytes, blobs) = written.encode().unwrap();
        prop_assert_eq!(Manifest::decode(&bytes[..], roots, &blobs).unwrap().places, written.places);
    }

    #[test]
    fn a_changed_manifest_is_refused_or_stays_in_bounds(output in trees(), notes in trees(), edits in edits()) {
        let (roots, written) = ([output.digest(), notes.digest()], manifest([output, notes]));
        let (bytes, blobs) = written.encode().unwrap();
        let _ = Manifest::decode(&edited(bytes.clone(), &edits)[..], roots, &blobs);
        let changed = codec::compress(&edited(zstd::decode_all(&bytes[..]).unwrap(), &edits), Default::default()).unwrap();
        let Ok(read) = Manifest::decode(&changed[..], roots, &blobs) else { return Ok(()) };
        prop_assert_eq!(contents(&read.trees), contents(&written.trees));
        for file in contents(&read.trees) {
            let fits = match &read.places[&file.digest] {
                FileLocation::Packed { frame, offset } => {
                    frame.end <= frame.pack.size && u64::from(*offset) + file.size <= frame.holds.into()
                }
                FileLocation::Parts(parts) => parts.deltas.len() as u64 == codec::part_count(&file),
            };
            prop_assert!(fits);
        }
    }

    #[test]
    fn a_changed_entry_never_yields_another_record(edits in edits()) {
        let keys = Keys::from_secret(&format!("frit-secret-1:{}", "A".repeat(43)), "").unwrap();
        let derivation = Derivation::Builtin(Builtin::new("unpack", 1));
        let record = Record::new(&derivation, Digest::of(b"a"), Digest::of(b"b"), "host", 1.0);
        let (text, key) = (Record { finished: 0, ..record }.encode(), derivation.key());
        let (signer, signature) = keys.sign(Purpose::Record, &text).unwrap();
        let signed = Provenance { signer, signature, text: text.clone(), cache: String::new() };
        let bytes = Entry::new(&signed).unwrap().encode().to_vec();
        let read = |bytes: &[u8]| Entry::decode(bytes)?.verify(key, &keys).map(|record| record.encode());
        prop_assert_eq!(&read(&bytes).unwrap(), &text);
        prop_assert!(read(&edited(bytes, &edits)).ok().is_none_or(|read| read == text));
    }

    #[test]
    fn a_window_lies_within_the_older_file(size in FRAME..1 << 40, old in 0..1u64 << 40, part: prop::sample::Index) {
        let file = |size| File { digest: Digest::of(b""), size, executable: false };
        let part = part.index(codec::part_count(&file(size)) as usize);
        let window = codec::window(&file(size), part, &file(old));
        prop_assert!(window.end <= old && window.end - window.start == old.min(WINDOW));
    }

    #[test]
    fn no_name_leads_out_of_the_cache(name in "(channels|runs|leases|blobs)(/(\\.\\.|\\.|a|1|01|last|gc|)){1,4}") {
        prop_assert!(Object::named(&name).is_none() || name.split('/').all(|part| !part.is_empty() && !part.starts_with('.')));
    }
}
