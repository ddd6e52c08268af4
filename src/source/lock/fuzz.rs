//! Fuzzes the lock: whatever is read can be written, and reads back the same.

use std::path::Path;

use super::Pins;
use crate::fuzz::fuzz;

#[test]
fn lock() {
    let words = ["\\n", "\\u0000", "'''", "\n<<<<<<<", "[[git]]\n", "8999", ".5Z", "true"];
    fuzz("lock", &[super::tests::TEXT], &words, |bytes| {
        let path = Path::new("frit.lock");
        let text = Pins::parse(path, bytes)?.to_text();
        assert_eq!(Pins::parse(path, text.as_bytes()).unwrap().to_text(), text);
        Ok(())
    });
}
