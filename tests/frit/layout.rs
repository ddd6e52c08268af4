//! The order of imports that docs/architecture.md gives.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use crate::harness::files_under;

#[test]
fn a_module_imports_only_from_its_own_row_and_those_above() {
    let top = Path::new(env!("CARGO_MANIFEST_DIR"));
    let page = fs::read_to_string(top.join("docs/architecture.md")).unwrap();
    let mut rows = BTreeMap::new();
    for cells in page.lines().map(|line| line.split('|').collect::<Vec<_>>()) {
        if let Some(Ok(row)) = cells.get(1).map(|cell| cell.trim().parse::<u32>()) {
            rows.extend(cells[2].split(',').map(|name| (name.trim().trim_matches('`'), row)));
        }
    }
    let mut upward = Vec::new();
    let mut imports = 0;
    for path in files_under(&top.join("src")) {
        let first = path.strip_prefix(top.join("src")).unwrap().iter().next().unwrap();
        let module = first.to_str().unwrap().trim_end_matches(".rs");
        if path.extension().is_none_or(|extension| extension != "rs")
            || matches!(module, "lib" | "main")
        {
            continue;
        }
        let row = rows.get(module).unwrap_or_else(|| panic!("`{module}` is in no row"));
        for after in fs::read_to_string(&path).unwrap().split("crate::").skip(1) {
            let word = |text: &str| {
                text.trim().chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect()
            };
            let used: Vec<String> = match after.strip_prefix('{') {
                Some(list) => list.split(['}', '{']).next().unwrap().split(',').map(word).collect(),
                None => vec![word(after)],
            };
            imports += used.len();
            let below = used
                .into_iter()
                .filter(|used| rows.get(used.as_str()).is_some_and(|other| other > row));
            upward.extend(below.map(|used| format!("{} uses {used}", path.display())));
        }
    }
    assert!(imports > 100, "the sources were not read");
    assert_eq!(upward, Vec::<String>::new());
}
