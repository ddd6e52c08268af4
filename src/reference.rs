//! For tests: the pages of the manual that are made from the program's own tables.

use std::path::Path;

const VARIABLE: &str = "FRIT_WRITE_DOCS";

/// Fails unless `docs/reference/NAME` has this text. With the variable set, writes it there.
pub(crate) fn assert_page(name: &str, text: &str) {
    let command = format!("{VARIABLE}=1 cargo test --lib reference_page");
    let text = format!("<!-- Made by `{command}`. Edit the source, not this page. -->\n{text}");
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/reference").join(name);
    if std::env::var_os(VARIABLE).is_some() {
        fs_err::write(&path, &text).unwrap();
    }
    assert!(fs_err::read_to_string(path).unwrap() == text, "{name} is stale; run `{command}`");
}

/// Text for a cell of a Markdown table, outside any backticks.
pub(crate) fn cell(text: &str) -> String {
    let plain = |piece: &str| piece.replace('<', "&lt;").replace('*', "\\*").replace('$', "\\$");
    let pieces = text.split('`').enumerate();
    let pieces = pieces.map(|(at, piece)| if at % 2 == 0 { plain(piece) } else { piece.into() });
    Vec::from_iter(pieces).join("`").replace('|', "\\|").replace('\n', " ")
}
