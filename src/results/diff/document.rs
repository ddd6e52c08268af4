//! A page of plain-text blocks, written as Markdown or for a terminal. All escaping happens here.

use console::{Alignment, measure_text_width, pad_str};

use crate::results::markdown::{code_block, escape};
use crate::results::printable;
use crate::results::text::shorten;

/// Mangled names can be kilobytes long; `summary.json` has them whole.
const MARKDOWN_CELL_BYTES: usize = 200;
const TERMINAL_CELL_BYTES: usize = 64;

pub(super) enum Block {
    Heading(usize, String),
    Text(String),
    Warning(String),
    Table(Table),
    Diff(String),
    Command(String),
    /// Closed at first, where the medium can do that.
    Folded(String, Vec<Block>),
}

pub(crate) struct Table {
    /// Each column's title and alignment. A column whose cells are all empty is not shown.
    columns: Vec<(&'static str, Alignment)>,
    rows: Vec<Vec<String>>,
    /// For a terminal.
    cell_bytes: usize,
}

impl Block {
    /// Ends in an empty line.
    pub(super) fn to_markdown(&self) -> String {
        match self {
            Self::Heading(level, text) => format!("{} {}\n\n", "#".repeat(*level), escape(text)),
            Self::Text(text) => format!("{}\n\n", escape(text)),
            Self::Warning(text) => format!("> **{}**\n\n", escape(text)),
            Self::Table(table) => table.to_markdown() + "\n",
            Self::Command(text) => code_block("sh", &printable(text)) + "\n",
            Self::Diff(text) => code_block("diff", text) + "\n",
            Self::Folded(title, blocks) => {
                // The empty lines make the title Markdown, which is what it is escaped for.
                let title = escape(&shorten(title, MARKDOWN_CELL_BYTES));
                let body: String = blocks.iter().map(Self::to_markdown).collect();
                format!("<details><summary>\n\n{title}\n\n</summary>\n\n{body}</details>\n\n")
            }
        }
    }

    /// Ends in an empty line.
    pub(super) fn to_terminal(&self) -> String {
        match self {
            Self::Heading(_, text)
            | Self::Text(text)
            | Self::Warning(text)
            | Self::Command(text) => {
                format!("{}\n\n", printable(text))
            }
            Self::Table(table) => table.to_terminal() + "\n",
            Self::Diff(text) => {
                text.lines().map(|line| format!("{}\n", printable(line))).collect::<String>() + "\n"
            }
            Self::Folded(title, blocks) => {
                let body: String = blocks.iter().map(Self::to_terminal).collect();
                format!("{}\n{body}", printable(title))
            }
        }
    }
}

impl Table {
    pub(crate) fn new(rows: impl IntoIterator<Item = Vec<String>>) -> Self {
        Self {
            columns: Vec::new(),
            rows: rows.into_iter().collect(),
            cell_bytes: TERMINAL_CELL_BYTES,
        }
    }

    /// For cells that people copy, such as references.
    pub(crate) fn whole(self) -> Self {
        Self { cell_bytes: MARKDOWN_CELL_BYTES, ..self }
    }

    /// Names the next columns, and aligns them to the left.
    pub(crate) fn left(mut self, titles: &[&'static str]) -> Self {
        self.columns.extend(titles.iter().map(|title| (*title, Alignment::Left)));
        self
    }

    pub(crate) fn right(mut self, titles: &[&'static str]) -> Self {
        self.columns.extend(titles.iter().map(|title| (*title, Alignment::Right)));
        self
    }

    /// The columns that have something in them, each with its title first.
    fn shown(&self, render: impl Fn(&str) -> String) -> Vec<(Alignment, Vec<String>)> {
        let cells = |index: usize| self.rows.iter().map(move |row| row[index].as_str());
        (self.columns.iter().enumerate())
            .filter(|(index, _)| cells(*index).any(|cell| !cell.is_empty()))
            .map(|(index, (title, alignment))| {
                (*alignment, std::iter::once(*title).chain(cells(index)).map(&render).collect())
            })
            .collect()
    }

    fn to_markdown(&self) -> String {
        let mut columns = self.shown(|cell| escape(&shorten(cell, MARKDOWN_CELL_BYTES)));
        for (alignment, cells) in &mut columns {
            cells.insert(1, if *alignment == Alignment::Right { "--:" } else { "---" }.to_owned());
        }
        let line = |row: usize| {
            let cells: Vec<&str> = columns.iter().map(|(_, cells)| cells[row].as_str()).collect();
            format!("| {} |\n", cells.join(" | "))
        };
        (0..self.rows.len() + 2).map(line).collect()
    }

    pub(crate) fn to_terminal(&self) -> String {
        let mut lines = vec![String::new(); self.rows.len() + 1];
        for (alignment, cells) in
            self.shown(|cell| printable(&shorten(cell, self.cell_bytes)).into_owned())
        {
            let width = cells.iter().map(|cell| measure_text_width(cell)).max().unwrap_or(0);
            for (line, cell) in lines.iter_mut().zip(&cells) {
                line.push_str("  ");
                line.push_str(&pad_str(cell, width, alignment, None));
            }
        }
        lines.iter().map(|line| format!("{}\n", line.trim_end())).collect()
    }
}
