//! `frit export`.

use std::path::PathBuf;

use super::one_cell::only_cell;
use super::options::{Common, Running};
use super::session::{self, Session};
use super::{Result, output};
use crate::export::Export;
use crate::model::fault::Fault;
use crate::plan::Edge;
use crate::results::printable;
use crate::schedule::{self, Goal, Run};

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
    if args.format == Format::Tar && (args.tag.is_some() || !args.entrypoint.is_empty()) {
        return Err(Fault::user("--tag and --entrypoint need `--format oci`").into());
    }
    let image = (args.tag.as_deref().unwrap_or("latest"), &args.entrypoint[..]);
    let export = Export {
        out: &args.out,
        image: (args.format == Format::Oci).then_some(image),
        provenance: args.provenance.as_deref(),
        sbom: args.sbom.as_deref(),
        variables: &common.set,
    };
    export.check()?;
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
        let (sha256, manifest) = export.write(cx, &run, &own, &runtime_of(&run, own.node))?;
        if common.json {
            let body = serde_json::json!({ "sha256": sha256, "manifest": manifest });
            return Ok(output::document(true, &body)?);
        }
        Ok(output::print(&format!("{sha256}  {}\n", printable(&args.out.to_string_lossy())))?)
    })
}
