//! The names that a file on Windows cannot have. Any host checks them for a step of Windows.

const DEVICES: [&str; 6] = ["CON", "PRN", "AUX", "NUL", "CONIN$", "CONOUT$"];

/// Why Windows cannot give a file this name, if it cannot.
pub(crate) fn flaw_on_windows(name: &[u8]) -> Option<&'static str> {
    let Ok(name) = str::from_utf8(name) else { return Some("its name is not UTF-8") };
    let stem = name.split('.').next().unwrap_or(name).trim_end_matches(' ').to_ascii_uppercase();
    let is_port = |kind| {
        let number = stem.strip_prefix(kind);
        number.is_some_and(|it| it.chars().count() == 1 && "0123456789¹²³".contains(it))
    };
    if name.contains(|c: char| c < ' ' || r#"<>:"\|?*"#.contains(c)) {
        Some(r#"its name has a control character, or one of < > : " \ | ? *"#)
    } else if name.ends_with(['.', ' ']) {
        Some("its name ends in a dot or a space")
    } else if DEVICES.contains(&&*stem) || ["COM", "LPT"].into_iter().any(is_port) {
        Some("its name is that of a device")
    } else {
        None
    }
}

#[test]
fn only_what_windows_forbids_is_refused() {
    for name in
        ["aux.c", "NUL", "Con .tar.gz", "com1.txt", "LPT²", "a:b", "a\\b", "a.", "a ", "a\n"]
    {
        assert!(flaw_on_windows(name.as_bytes()).is_some(), "{name}");
    }
    for name in ["auxiliary.c", "com", "com10", "c.aux", ".gitignore", "a b", "é", "console"] {
        assert_eq!(flaw_on_windows(name.as_bytes()), None, "{name}");
    }
    assert!(flaw_on_windows(b"\xff").is_some());
}
