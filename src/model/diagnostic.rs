//! Errors in what a user wrote: what happened, where, and what to do.

use std::fmt;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use super::included::Included;

/// A text file that diagnostics can quote.
pub(crate) struct SourceFile {
    /// The path that messages show.
    pub name: String,
    /// The folder that paths in this file are relative to.
    pub dir: PathBuf,
    pub text: String,
    /// Set for a file of a commit that the project includes.
    pub included: Option<Included>,
}

/// A range of bytes in a file.
#[derive(Clone)]
pub(crate) struct Span {
    pub file: Arc<SourceFile>,
    pub range: Range<usize>,
}

impl Span {
    pub(crate) fn new(file: &Arc<SourceFile>, range: Range<usize>) -> Self {
        Self { file: Arc::clone(file), range }
    }

    /// A mistake at this place.
    pub(crate) fn error(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(message).at(self)
    }

    /// The text that the span covers.
    pub(crate) fn text(&self) -> &str {
        self.file.text.get(self.range.clone()).unwrap_or_default()
    }

    /// The line on which the span starts, counted from 1.
    fn line(&self) -> usize {
        let before = self.file.text.bytes().take(self.range.start);
        1 + before.filter(|&byte| byte == b'\n').count()
    }

    /// Quotes just the lines that the span touches: a recipe may have a million others.
    fn snippet(&self) -> Snippet<'_, annotate_snippets::Annotation<'_>> {
        let text = &self.file.text;
        let start = text.floor_char_boundary(self.range.start);
        let end = text.ceil_char_boundary(self.range.end).max(start);
        let first = text[..start].rfind('\n').map_or(0, |at| at + 1);
        let last = text[end..].find('\n').map_or(text.len(), |at| end + at);
        Snippet::source(masked(&text[first..last]))
            .line_start(self.line())
            .path(self.file.name.as_str())
            .annotation(AnnotationKind::Primary.span(start - first..end - first))
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file.name, self.line())
    }
}

impl fmt::Debug for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

pub(crate) type Result<T, E = Diagnostic> = std::result::Result<T, E>;

/// A mistake in a recipe or a reference. It displays as one line; [`Diagnostic::render`] tells all.
#[derive(Clone, Debug)]
pub(crate) struct Diagnostic(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    message: String,
    span: Option<Span>,
    notes: Vec<String>,
    help: Option<String>,
}

impl Diagnostic {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            message: message.into(),
            span: None,
            notes: Vec::new(),
            help: None,
        }))
    }

    /// Says where the mistake is, unless a more exact place is known already.
    pub(crate) fn at(mut self, span: &Span) -> Self {
        self.0.span.get_or_insert_with(|| span.clone());
        self
    }

    pub(crate) fn note(mut self, note: impl Into<String>) -> Self {
        self.0.notes.push(note.into());
        self
    }

    pub(crate) fn help(mut self, help: impl Into<String>) -> Self {
        self.0.help = Some(help.into());
        self
    }

    /// Offers the nearest of the `valid` names, or lists them if none is near.
    pub(crate) fn suggest<'a>(
        self,
        wrong: &str,
        what: &str,
        valid: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        const LISTED: usize = 30;
        let valid: Vec<&str> = valid.into_iter().collect();
        if let Some(near) = nearest(wrong, &valid) {
            return self.help(format!("did you mean `{near}`?"));
        }
        let listed = quoted(valid.iter().copied().take(LISTED));
        match valid.len() {
            0 => self.help(format!("there are no {what}")),
            1..=LISTED => self.help(format!("the {what} are {listed}")),
            count => self.help(format!("the {what} are {listed} and {} more", count - LISTED)),
        }
    }

    /// The whole report, starting with `error: ` and without a final newline.
    pub(crate) fn render(&self, colour: bool) -> String {
        let Details { message, span, notes, help } = &*self.0;
        let report = Group::with_title(Level::ERROR.primary_title(message))
            .elements(span.iter().map(Span::snippet))
            .elements(notes.iter().map(|note| Level::NOTE.message(printable(note))))
            .elements(help.iter().map(|help| Level::HELP.message(printable(help))));
        let renderer = if colour { Renderer::styled() } else { Renderer::plain() };
        renderer.render(&[report])
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0.span {
            Some(span) => write!(f, "{span}: {}", self.0.message),
            None => f.write_str(&self.0.message),
        }
    }
}

impl std::error::Error for Diagnostic {}

/// Joins names for a message: `` `a`, `b` ``.
pub(crate) fn quoted<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let names: Vec<String> = names.into_iter().map(|name| format!("`{name}`")).collect();
    names.join(", ")
}

/// `text` with stars for the user and password of each HTTP URL. Every other byte keeps its place.
fn masked(text: &str) -> String {
    let credentials =
        regex::Regex::new(r#"(https?://)([^/\s"']+)@"#).expect("the pattern is sound");
    let stars = |found: &regex::Captures| format!("{}{}@", &found[1], "*".repeat(found[2].len()));
    credentials.replace_all(text, stars).into_owned()
}

/// The renderer passes notes through as they are, and they may quote names that a step made up.
fn printable(text: &str) -> String {
    text.replace('\t', "    ").replace(|c: char| c.is_control() && c != '\n', "\u{fffd}")
}

fn nearest<'a>(wrong: &str, valid: &[&'a str]) -> Option<&'a str> {
    const LONGEST_TYPO: usize = 200;
    if wrong.len() > LONGEST_TYPO {
        return None;
    }
    let wrong = wrong.to_lowercase();
    let tolerance = (wrong.chars().count() + 1) / 3;
    valid
        .iter()
        .filter(|name| name.len() <= LONGEST_TYPO)
        .map(|name| (strsim::osa_distance(&wrong, &name.to_lowercase()), *name))
        .filter(|(distance, _)| *distance <= tolerance)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, name)| name)
}
