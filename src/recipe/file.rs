//! Finding recipe files and reading their TOML.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use globset::GlobSet;
use toml::Spanned;
use toml::de::DeTable;

use super::confine;
use crate::model::diagnostic::{Diagnostic, Result, SourceFile, Span};
use crate::model::included::Included;
use crate::model::text;

const MAX_BYTES: u64 = 16 << 20;

/// Reads a recipe. However an editor marked its encoding or ended its lines, the text is the same.
pub(super) fn read(
    project: &Path,
    path: &Path,
    included: Option<Included>,
) -> Result<Arc<SourceFile>> {
    let mut name = path.strip_prefix(project).unwrap_or(path).display().to_string();
    if let Some(Included { copy, .. }) = &included {
        name = copy.name_of(path);
        confine::check_inside(copy, path)
            .map_err(|error| error.note(format!("the file is {name}")))?;
    }
    let bytes = read_bounded(path)
        .map_err(|error| Diagnostic::new(format!("cannot read {}: {error}", path.display())))?;
    let Some(bytes) = bytes else {
        return Err(Diagnostic::new(format!("{name} is larger than 16 MiB"))
            .help("split it, and list the parts in `include`"));
    };
    let dir = path.parent().unwrap_or(project).to_owned();
    let file = |text| Arc::new(SourceFile { name, dir, text, included });
    match text::decode(&bytes) {
        Ok(text) if text.contains('\r') => Ok(file(text.replace("\r\n", "\n"))),
        Ok(text) => Ok(file(text.into_owned())),
        Err(text::NotText { encoding, lossy, offset }) => {
            Err(Span::new(&file(lossy), offset..offset + 1)
                .error(format!("this is not {encoding} text"))
                .help("save the recipe as UTF-8"))
        }
    }
}

pub(super) fn parse(file: &Arc<SourceFile>) -> Result<Spanned<DeTable<'_>>> {
    DeTable::parse(&file.text).map_err(|error| {
        let range = error.span().unwrap_or(0..0);
        let lookalike = text::lookalike(&file.text, text::line_at(&file.text, range.start));
        let error =
            Span::new(file, range).error(format!("this is not valid TOML: {}", error.message()));
        lookalike.into_iter().fold(error, Diagnostic::note)
    })
}

/// `None` if the file is too large.
fn read_bounded(path: &Path) -> io::Result<Option<Vec<u8>>> {
    // Asked before opening, which would wait for ever on a FIFO.
    let metadata = std::fs::metadata(path)?;
    if !metadata.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    if metadata.len() > MAX_BYTES {
        return Ok(None);
    }
    let mut bytes = Vec::with_capacity(metadata.len() as usize);
    std::fs::File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    Ok((bytes.len() as u64 <= MAX_BYTES).then_some(bytes))
}

/// The files that an `include` pattern names, in order. A name without wildcards is kept even if it is missing.
///
/// Each part is matched on its own, so that `*/*.toml` beside a huge checkout lists two levels and no more.
pub(super) fn matching(dir: &Path, pattern: &str) -> Result<Vec<PathBuf>> {
    let is_wild = |text: &str| text.contains(['*', '?', '[', '{']);
    if !is_wild(pattern) {
        return Ok(vec![dir.join(pattern).components().collect()]);
    }
    let mut paths =
        vec![if pattern.starts_with('/') { PathBuf::from("/") } else { dir.to_owned() }];
    for part in pattern.split('/').filter(|part| !matches!(*part, "" | ".")) {
        if part == "**" {
            let mut next = 0;
            while let Some(folder) = paths.get(next) {
                let children = visible_entries(folder)?.into_iter();
                paths.extend(children.filter(|child| child.is_dir() && !child.is_symlink()));
                next += 1;
            }
        } else if is_wild(part) {
            let glob = crate::model::glob::parse(part).and_then(|glob| GlobSet::new([glob]));
            let glob = glob.map_err(|error| Diagnostic::new(error.to_string()))?;
            for folder in std::mem::take(&mut paths) {
                paths.extend(visible_entries(&folder)?);
            }
            paths.retain(|path| path.file_name().is_some_and(|name| glob.is_match(name)));
        } else {
            paths.iter_mut().for_each(|path| path.push(part));
        }
    }
    paths.retain(|path| path.is_file());
    paths.sort();
    Ok(paths)
}

/// Wildcards pass over hidden names, and over frit's own copies of outputs.
fn visible_entries(folder: &Path) -> Result<Vec<PathBuf>> {
    if !folder.is_dir() {
        return Ok(Vec::new());
    }
    let entries = fs_err::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let entries = entries.map_err(|error| Diagnostic::new(error.to_string()))?;
    let is_visible =
        |name: &std::ffi::OsStr| !name.as_encoded_bytes().starts_with(b".") && name != "frit-out";
    let visible = entries.iter().filter(|entry| is_visible(&entry.file_name()));
    Ok(visible.map(fs_err::DirEntry::path).collect())
}
