//! `frit graph`.

use super::options::Common;
use super::outline::{self, Outline};
use super::{Result, output};
use crate::report::Drawing;

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    outline: outline::OutlineArgs,
    /// The language of the drawing
    #[arg(long, value_enum, default_value_t = Format::Dot)]
    format: Format,
    /// Draw each cell, not one box for each step
    #[arg(long)]
    cells: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// For Graphviz
    Dot,
    /// For Markdown on GitHub and GitLab
    Mermaid,
}

pub(super) fn run(common: &Common, args: &Args) -> Result {
    let Outline { graph, selected, blocked } = Outline::of(common, &args.outline)?;
    let drawing = Drawing::of(&graph, &selected, &blocked, args.cells);
    if common.json {
        return Ok(output::document(true, &drawing)?);
    }
    let text = match args.format {
        Format::Dot => drawing.dot(),
        Format::Mermaid => drawing.mermaid(),
    };
    Ok(output::print(&text)?)
}
