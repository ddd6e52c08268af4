//! Writes an OCI image layout as one tar file.

use std::collections::BTreeMap;
use std::io::{BufWriter, Read, Seek, Write};
use std::path::Path;

use serde_json::{Value, json};
use tar::EntryType;

use super::compression::Compression;
use crate::history::timestamp;
use crate::model::digest::{Digest, Hashing};
use crate::model::fault::{Fault, Result};
use crate::model::root_env::DEFAULT_PATH;
use crate::model::system::System;
use crate::model::tree::{FILE_TIME, Name, Node, Tree, TreePath};
use crate::schedule::Context;
use crate::store::tarball;

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

pub(super) struct Image<'a> {
    pub(super) cx: &'a Context<'a>,
    /// The whole root as it is after each layer. A layer is what its root adds to the one before,
    /// so a folder never hides a lower link, as it would if a runtime laid frit's trees together.
    pub(super) roots: &'a [Tree],
    pub(super) system: &'a System,
    pub(super) tag: &'a str,
    pub(super) entrypoint: &'a [String],
    /// The variables that the layers bring.
    pub(super) env: &'a BTreeMap<String, String>,
}

type Archive<'a> = tar::Builder<&'a mut dyn Write>;

impl Image<'_> {
    /// Returns the manifest's digest. Each layer waits in `scratch` until its own digest is known.
    pub(super) fn write(&self, scratch: &Path, out: &mut dyn Write) -> Result<Digest> {
        let archive = &mut tar::Builder::new(out);
        add_json(archive, "oci-layout", &json!({"imageLayoutVersion": "1.0.0"}))?;
        // skopeo gives folders that have no entry to root, which fails for any other user.
        for folder in ["blobs/", "blobs/sha256/"] {
            let mut header = tarball::header(EntryType::Directory, 0o755, 0);
            archive.append_data(&mut header, folder, std::io::empty())?;
        }
        let (mut layers, mut diff_ids, mut below) = (Vec::new(), Vec::new(), None);
        for root in self.roots {
            let (layer, diff_id) = self.add_layer(archive, below, root, scratch)?;
            layers.push(layer);
            diff_ids.push(format!("sha256:{diff_id}"));
            below = Some(root);
        }
        let mut config = self.platform();
        config["created"] = timestamp(FILE_TIME as u64).into();
        config["rootfs"] = json!({"type": "layers", "diff_ids": diff_ids});
        let mut env = indexmap::IndexMap::from([("PATH", DEFAULT_PATH), ("LANG", "C.UTF-8")]);
        env.extend(self.env.iter().map(|(name, value)| (name.as_str(), value.as_str())));
        let env = Value::from_iter(env.iter().map(|(name, value)| format!("{name}={value}")));
        config["config"] = json!({"Env": env});
        if !self.entrypoint.is_empty() {
            config["config"]["Entrypoint"] = json!(self.entrypoint);
        }
        let (config, _) =
            add_document(archive, "application/vnd.oci.image.config.v1+json", &config)?;
        let manifest =
            json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": layers});
        let (mut manifest, digest) = add_document(archive, MANIFEST, &manifest)?;
        manifest["platform"] = self.platform();
        manifest["annotations"] = json!({"org.opencontainers.image.ref.name": self.tag});
        let index = json!({
            "schemaVersion": 2,
            "mediaType": "application/vnd.oci.image.index.v1+json",
            "manifests": [manifest],
        });
        add_json(archive, "index.json", &index)?;
        archive.finish()?;
        Ok(digest)
    }

    /// Returns the layer's descriptor, and its digest before compression.
    fn add_layer(
        &self,
        archive: &mut Archive,
        below: Option<&Tree>,
        root: &Tree,
        scratch: &Path,
    ) -> Result<(Value, Digest)> {
        let mode_of = |names: &[Name], node: &Node| {
            let path = TreePath::from(names);
            if names.last().is_some_and(|name| name.as_bytes().starts_with(b".wh.")) {
                let fault =
                    format!("an image cannot hold `{path}`: there, `.wh.` marks a deletion");
                return Err(Fault::step(fault).help("`--format tar` can"));
            }
            Ok(match node {
                _ if below.is_some_and(|below| below.get(&path).is_ok_and(|old| old == *node)) => {
                    None
                }
                Node::Dir(_) if names == [Name::fixed("tmp")] => Some(0o1777),
                _ => Some(tarball::mode(node)),
            })
        };
        let mut packed = Hashing::new(BufWriter::new(tempfile::tempfile_in(scratch)?));
        let diff_id = Compression::Gzip.wrap(&mut packed, |out| {
            let mut plain = Hashing::new(out);
            tarball::write_entries(self.cx.store, self.cx.events, root, mode_of, &mut plain)?;
            Ok(plain.digest())
        })?;
        let (digest, size) = (packed.digest(), packed.len());
        let mut file = packed.into_inner().into_inner().map_err(|error| error.into_error())?;
        file.rewind()?;
        let kind = "application/vnd.oci.image.layer.v1.tar+gzip";
        Ok((add_blob(archive, kind, digest, size, file)?, diff_id))
    }

    /// Images use Go's names for architectures.
    fn platform(&self) -> Value {
        let architecture = match self.system.arch() {
            "x86_64" => "amd64",
            "aarch64" => "arm64",
            "i686" => "386",
            "armv7" | "armv7l" => "arm",
            "powerpc64le" => "ppc64le",
            "loongarch64" => "loong64",
            same => same,
        };
        json!({"architecture": architecture, "os": self.system.os()})
    }
}

fn add_json(archive: &mut Archive, path: &str, value: &Value) -> Result {
    let text = value.to_string();
    let mut header = tarball::header(EntryType::Regular, 0o644, text.len() as u64);
    Ok(archive.append_data(&mut header, path, text.as_bytes())?)
}

fn add_document(archive: &mut Archive, kind: &str, value: &Value) -> Result<(Value, Digest)> {
    let text = value.to_string();
    let digest = Digest::of(text.as_bytes());
    Ok((add_blob(archive, kind, digest, text.len() as u64, text.as_bytes())?, digest))
}

/// Returns the blob's descriptor.
fn add_blob(
    archive: &mut Archive,
    kind: &str,
    digest: Digest,
    size: u64,
    bytes: impl Read,
) -> Result<Value> {
    let mut header = tarball::header(EntryType::Regular, 0o644, size);
    archive.append_data(&mut header, format!("blobs/sha256/{digest}"), bytes)?;
    Ok(json!({"mediaType": kind, "digest": format!("sha256:{digest}"), "size": size}))
}
