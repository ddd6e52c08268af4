//! An output in the formats of other tools: tar, OCI, SLSA provenance and SPDX.
//!
//! Nothing here reads the clock or the host, so the same records give the same bytes anywhere.

mod compression;
mod image;
mod materials;
mod provenance;
mod sbom;

use std::io::{BufWriter, Write};
use std::path::Path;

use compression::Compression;
use image::Image;
use materials::{Exported, materials};
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::model::digest::{Digest, Hashing};
use crate::model::fault::{Fault, Result};
use crate::model::tree::{Builder, Name, Tree};
use crate::plan::{Edge, Input, NodeId, Work};
use crate::schedule::{Context, Run};
use crate::store::tarball;
use crate::sys::RealPath;

/// The files to write.
pub(crate) struct Export<'a> {
    pub(crate) out: &'a Path,
    /// For an OCI image, its tag and its entry point.
    pub(crate) image: Option<(&'a str, &'a [String])>,
    pub(crate) provenance: Option<&'a Path>,
    pub(crate) sbom: Option<&'a Path>,
    /// What `--set` gave.
    pub(crate) variables: &'a [(String, String)],
}

impl Export<'_> {
    /// Refuses paths that cannot be written, so that nothing is built in vain.
    pub(crate) fn check(&self) -> Result {
        let mut places = Vec::new();
        for path in [self.out].into_iter().chain(self.provenance).chain(self.sbom) {
            let refuse = |why: &str| Fault::user(format!("cannot write {}: {why}", path.display()));
            let folder = folder_of(path).real_path().map_err(|error| refuse(&error.to_string()))?;
            if path.symlink_metadata().is_ok_and(|there| !there.is_file()) {
                return Err(refuse("it exists, and is not a plain file"));
            }
            let place = (folder, path.file_name());
            if places.contains(&place) {
                return Err(refuse("it is named twice"));
            }
            places.push(place);
        }

        self.compression().map(drop)
    }

    fn compression(&self) -> Result<Compression> {
        let unknown = || Fault::user("--out must end in .tar, .tar.gz or .tar.zst");
        Compression::for_name(self.out).ok_or_else(unknown)
    }

    /// Writes `own` over `runtime`, and returns the digests of the file and of an image's manifest.
    /// No file appears until all are complete.
    pub(crate) fn write(
        &self,
        cx: &Context,
        run: &Run,
        own: &Edge,
        runtime: &[Input],
    ) -> Result<(Digest, Option<Digest>)> {
        let groups = [runtime, &[Input::One(own.clone())]];
        let (roots, env) =
            (self.roots(cx, run, groups)?, run.root_env(groups.into_iter().flatten()));
        let system = match &run.graph[own.node].work {
            Work::Script(script) => &script.spec.system,
            Work::Packages(packages) => &packages.system,
            Work::Source(source) => source.system().unwrap_or(&cx.project.system),
            Work::Diff(_) => &cx.project.system,
        };
        let file = beside(self.out)?;
        let mut out = Hashing::new(BufWriter::new(file.as_file()));
        let manifest = self.compression()?.wrap(&mut out, |out| match self.image {
            Some((tag, entrypoint)) => {
                let image = Image { cx, roots: &roots, system, tag, entrypoint, env: &env };
                image.write(folder_of(self.out), out).map(Some)
            }
            None => {
                let whole = roots.last().expect("the output makes a root");
                tarball::write_entries(
                    cx.store,
                    cx.events,
                    whole,
                    |_, node| Ok(Some(tarball::mode(node))),
                    out,
                )?;
                Ok(None)
            }
        })?;
        out.flush()?;
        let sha256 = out.digest();
        drop(out);
        let mut files = vec![(file, self.out)];
        if self.provenance.is_some() || self.sbom.is_some() {
            let reference = run.graph.label(own);
            let Some([hit]) = run.cell(own.node).map(|result| &result.hits[..]) else {
                return Err(Fault::user(format!("`{reference}` has no single record to describe")));
            };
            let runtime: Vec<NodeId> =
                runtime.iter().flat_map(Input::edges).map(|edge| edge.node).collect();
            let exported = Exported {
                file_name: self.out.file_name().unwrap_or_default().to_string_lossy().into_owned(),
                sha256,
                manifest,
                project: &cx.project.name,
                reference,
                variables: self.variables,
                record: cx.store.record(hit)?.0,
                materials: materials(cx, run, own.node, &runtime)?,
            };
            if let Some(path) = self.provenance {
                files.push((document(path, &provenance::provenance(&exported))?, path));
            }
            if let Some(path) = self.sbom {
                files.push((document(path, &sbom::sbom(&exported))?, path));
            }
        }
        for (file, path) in files {
            crate::sys::persist(file, path).map_err(|error| unwritable(path, error))?;
        }
        Ok((sha256, manifest))
    }

    /// The whole root as it is after each group of layers. An empty group is left out.
    fn roots(&self, cx: &Context, run: &Run, groups: [&[Input]; 2]) -> Result<Vec<Tree>> {
        let (store, mut root, mut roots) = (cx.store, Builder::default(), Vec::new());
        if self.image.is_some() {
            root.add_folder(&[Name::fixed("tmp")]).map_err(Fault::step)?;
        }
        for layers in groups {
            for layer in layers {
                root.overlay(&store.tree(run.layer(store, layer)?)?).map_err(Fault::step)?;
            }
            roots.extend((!layers.is_empty()).then(|| root.clone().finish()));
        }
        Ok(roots)
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// A file that can be renamed to `path`. It has the mode of any new file, not a private one.
fn beside(path: &Path) -> Result<NamedTempFile> {
    let create = |path: &Path| std::fs::File::create_new(path);
    let file = tempfile::Builder::new().prefix(".frit-export.").make_in(folder_of(path), create);
    file.map_err(|error| unwritable(path, error))
}

fn document(path: &Path, value: &Value) -> Result<NamedTempFile> {
    let mut file = beside(path)?;
    file.write_all(format!("{value:#}\n").as_bytes()).map_err(|error| unwritable(path, error))?;
    Ok(file)
}

fn unwritable(path: &Path, error: std::io::Error) -> Fault {
    Fault::machine(format!("cannot write {}: {error}", path.display()))
}
