//! `frit export`.

use std::io::{BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tempfile::NamedTempFile;

use super::one_cell::only_cell;
use super::options::{Common, Running};
use super::session::{self, Session};
use super::{Result, output};
use crate::model::digest::{Digest, Hashing};
use crate::model::fault::Fault;
use crate::model::tree::{Builder, Name, Tree};
use crate::plan::{Edge, Input, NodeId, Work};
use crate::report::export::{self, Compression, Exported, Image};
use crate::results::printable;
use crate::schedule::{self, Context, Goal, Run};

#[derive(clap::Args)]
pub(super) struct Args {
    /// NAME[:axis=value,...][/sub/path]
    reference: String,
    /// The file to write; a name that ends in .gz or .zst is compressed
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// What to write
    #[arg(long, value_enum, default_value_t = Format::Tar)]
    format: Format,
    /// Leave the step's `runtime` out
    #[arg(long)]
    no_runtime: bool,
    /// The image's name [default: latest]
    #[arg(long, value_name = "NAME", value_parser = tag)]
    tag: Option<String>,
    /// The program that the image starts; repeat it for arguments
    #[arg(long, value_name = "WORD", allow_hyphen_values = true)]
    entrypoint: Vec<String>,
    /// Also write SLSA provenance, as an in-toto statement
    #[arg(long, value_name = "FILE")]
    provenance: Option<PathBuf>,
    /// Also write a bill of materials, as SPDX JSON
    #[arg(long, value_name = "FILE")]
    sbom: Option<PathBuf>,
    #[command(flatten)]
    running: Running,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// The files
    Tar,
    /// An OCI image layout, in a tar file
    Oci,
}

fn tag(text: &str) -> std::result::Result<String, &'static str> {
    let is_word = |word: &str| !word.is_empty() && word.bytes().all(|b| b.is_ascii_alphanumeric());
    let is_valid = text.replace("--", "-").split(['-', '.', '_', ':', '@', '+', '/']).all(is_word);
    is_valid
        .then(|| text.to_owned())
        .ok_or("write letters and digits, joined by any of - . _ : @ + /")
}

pub(super) fn run(common: &Common, args: &Args) -> Result {
    let compression = check(args)?;
    let session = Session::open(common)?;
    let targets = session::targets(std::slice::from_ref(&args.reference), &[])?;
    let options = schedule::Options { reads_records: true, ..session.options(&args.running)? };
    session.with_context(&options, session.pinning(), |cx| {
        let planned = session.schedule(cx, &targets, Goal::Lists)?;
        let runtime_of = |run: &Run, id| {
            if args.no_runtime { Vec::new() } else { run.graph[id].runtime().to_vec() }
        };
        let goal = match only_cell(&planned, &args.reference)? {
            Some(one) if !runtime_of(&planned, one.node).is_empty() => Goal::Runnable,
            _ => Goal::Bytes(&|_, _, _| true),
        };
        let run = session.schedule(cx, &targets, goal)?;
        if run.blame().is_some() {
            return session.close(&run);
        }
        let selected = only_cell(&run, &args.reference)?
            .ok_or_else(|| Fault::user("the reference names no cell"))?;
        let own = Edge { node: selected.node, sub_path: selected.sub_path.clone() };
        let export = Export { cx, run: &run, args, runtime: runtime_of(&run, own.node), own };
        let (sha256, manifest) = export.write(compression, &common.set)?;
        if common.json {
            let body = serde_json::json!({ "sha256": sha256, "manifest": manifest });
            return Ok(output::json(&output::Document::new(true, &body))?);
        }
        Ok(output::print(&format!("{sha256}  {}\n", printable(&args.out.to_string_lossy())))?)
    })
}

/// Finds a wrong call before anything is built.
fn check(args: &Args) -> Result<Compression> {
    if args.format == Format::Tar && (args.tag.is_some() || !args.entrypoint.is_empty()) {
        return Err(Fault::user("--tag and --entrypoint need `--format oci`").into());
    }
    let mut places = Vec::new();
    for path in [&args.out].into_iter().chain(&args.provenance).chain(&args.sbom) {
        let refuse = |why: &str| Fault::user(format!("cannot write {}: {why}", path.display()));
        let folder = folder_of(path).canonicalize().map_err(|error| refuse(&error.to_string()))?;
        if path.symlink_metadata().is_ok_and(|there| !there.is_file()) {
            return Err(refuse("it exists, and is not a plain file").into());
        }
        let place = (folder, path.file_name());
        if places.contains(&place) {
            return Err(refuse("it is named twice").into());
        }
        places.push(place);
    }
    let unknown = || Fault::user("--out must end in .tar, .tar.gz or .tar.zst");
    Ok(Compression::for_name(&args.out).ok_or_else(unknown)?)
}

struct Export<'a> {
    cx: &'a Context<'a>,
    run: &'a Run,
    args: &'a Args,
    own: Edge,
    runtime: Vec<Input>,
}

impl Export<'_> {
    /// Gives the digests of the file and of an image's manifest. No file appears until all are whole.
    fn write(
        &self,
        compression: Compression,
        variables: &[(String, String)],
    ) -> Result<(Digest, Option<Digest>)> {
        let (roots, args) = (self.roots()?, self.args);
        let file = beside(&args.out)?;
        let mut out = Hashing::new(BufWriter::new(file.as_file()));
        let manifest = self.write_archive(&roots, compression, &mut out)?;
        out.flush()?;
        let sha256 = out.digest();
        drop(out);
        let mut files = vec![(file, &args.out)];
        if args.provenance.is_some() || args.sbom.is_some() {
            let exported = self.exported(sha256, manifest, variables)?;
            if let Some(path) = &args.provenance {
                files.push((document(path, &export::provenance(&exported))?, path));
            }
            if let Some(path) = &args.sbom {
                files.push((document(path, &export::sbom(&exported))?, path));
            }
        }
        for (file, path) in files {
            file.persist(path).map_err(|error| unwritable(path, error.error))?;
        }
        Ok((sha256, manifest))
    }

    /// The runtime if there is one, and then the output over it.
    fn roots(&self) -> Result<Vec<Tree>> {
        let (store, mut root, mut roots) = (self.cx.store, Builder::default(), Vec::new());
        if self.args.format == Format::Oci {
            root.add_folder(&[Name::fixed("tmp")]).map_err(Fault::step)?;
        }
        for layers in [&self.runtime[..], &[Input::One(self.own.clone())]] {
            for layer in layers {
                root.overlay(&store.tree(self.run.layer(store, layer)?)?).map_err(Fault::step)?;
            }
            roots.extend((!layers.is_empty()).then(|| root.clone().finish()));
        }
        Ok(roots)
    }

    fn write_archive(
        &self,
        roots: &[Tree],
        compression: Compression,
        out: &mut dyn Write,
    ) -> std::result::Result<Option<Digest>, Fault> {
        let (Context { store, events, project, .. }, args) = (self.cx, self.args);
        if let (Format::Tar, Some(whole)) = (args.format, roots.last()) {
            return export::write_tar(store, events, whole, compression, out).map(|()| None);
        }
        let system = match &self.run.graph[self.own.node].work {
            Work::Script(script) => &script.spec.system,
            Work::Packages(packages) => &packages.system,
            Work::Source(_) | Work::Diff(_) => &project.system,
        };
        let (tag, entrypoint) = (args.tag.as_deref().unwrap_or("latest"), &args.entrypoint[..]);
        let image = Image { store, events, roots, system, tag, entrypoint };
        image.write(compression, folder_of(&args.out), out)
    }

    fn exported<'e>(
        &'e self,
        sha256: Digest,
        manifest: Option<Digest>,
        variables: &'e [(String, String)],
    ) -> Result<Exported<'e>> {
        let Self { cx, run, args, own, .. } = self;
        let reference = run.graph.label(own);
        let Some([hit]) = run.cell(own.node).map(|settled| &settled.hits[..]) else {
            return Err(
                Fault::user(format!("`{reference}` has no single record to describe")).into()
            );
        };
        let runtime: Vec<NodeId> =
            self.runtime.iter().flat_map(Input::edges).map(|edge| edge.node).collect();
        Ok(Exported {
            file_name: args.out.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            sha256,
            manifest,
            project: &cx.project.name,
            reference,
            variables,
            record: cx.store.record(hit)?.0,
            materials: export::materials(cx, run, own.node, &runtime)?,
        })
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// A file that can be renamed to `path`.
fn beside(path: &Path) -> Result<NamedTempFile> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".frit-export.").permissions(PermissionsExt::from_mode(0o666));
    Ok(builder.tempfile_in(folder_of(path)).map_err(|error| unwritable(path, error))?)
}

fn document(path: &Path, value: &Value) -> Result<NamedTempFile> {
    let mut file = beside(path)?;
    file.write_all(format!("{value:#}\n").as_bytes()).map_err(|error| unwritable(path, error))?;
    Ok(file)
}

fn unwritable(path: &Path, error: std::io::Error) -> Fault {
    Fault::machine(format!("cannot write {}: {error}", path.display()))
}
