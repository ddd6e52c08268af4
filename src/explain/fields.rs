//! Compares two derivations as the JSON that their keys are taken over, so no field can be missed.

use std::collections::BTreeSet;

use serde_json::Value;
use serde_json::value::RawValue;

use super::explanation::{About, Reason};
use super::files::line_diff;

const TAINTED: &str = "tainted";

/// Trees and partitions are followed to their causes, and taint is no change of the step.
const COMPARED_ELSEWHERE: [&[&str]; 6] = [
    &["root"],
    &["inputs"],
    &[TAINTED],
    &["parameters", "tree"],
    &["parameters", "edits"],
    &["parameters", "diff", "parts"],
];

/// The fields of an encoded derivation, which another version of frit may have written.
pub(super) fn of(encoded: &RawValue) -> Value {
    match serde_json::from_str(encoded.get()) {
        Ok(Value::Object(variants)) => variants.into_values().next().unwrap_or_default(),
        _ => Value::Null,
    }
}

pub(super) fn is_tainted(fields: &Value) -> bool {
    fields[TAINTED] == true
}

/// Whether they are equal, apart from whether they were made with `--incremental`.
pub(super) fn are_alike(old: &Value, new: &Value) -> bool {
    names(old, new).into_iter().all(|name| name == TAINTED || old[name] == new[name])
}

pub(super) fn differences(old: &Value, new: &Value) -> Vec<Reason> {
    let mut reasons = Vec::new();
    compare(&mut Vec::new(), old, new, &mut reasons);
    reasons
}

fn names<'a>(old: &'a Value, new: &'a Value) -> BTreeSet<&'a str> {
    let maps = [old, new].into_iter().filter_map(Value::as_object);
    maps.flat_map(|map| map.keys().map(String::as_str)).collect()
}

fn compare<'a>(path: &mut Vec<&'a str>, old: &'a Value, new: &'a Value, into: &mut Vec<Reason>) {
    if old == new || COMPARED_ELSEWHERE.iter().any(|other| **other == **path) {
        return;
    }
    // An empty map is left out of the encoding.
    let inner = names(old, new);
    if inner.is_empty() || ![old, new].iter().all(|side| side.is_object() || side.is_null()) {
        return into.push(describe(path, old, new));
    }
    for name in inner {
        path.push(name);
        compare(path, &old[name], &new[name], into);
        path.pop();
    }
}

fn describe(path: &[&str], old: &Value, new: &Value) -> Reason {
    let subject = subject(path);
    let mut diff = Vec::new();
    let text = match (path, old, new) {
        (["parameters", "patches"], ..) => "the patches changed".to_owned(),
        (["parameters", "layers"], ..) => "the image's layers changed".to_owned(),
        (["parameters", "packages", _], ..) => match (version(old), version(new)) {
            (None, new) => format!("{subject} {} is new", new.unwrap_or_default()),
            (Some(old), None) => format!("{subject} {old} is gone"),
            (Some(old), Some(new)) if old == new => format!("{subject} {old} has other bytes"),
            (Some(old), Some(new)) => format!("{subject} changed from {old} to {new}"),
        },
        (_, Value::Null, _) => format!("{subject} is new: {new}"),
        (_, _, Value::Null) => format!("{subject} is gone; it was {old}"),
        (_, Value::String(old), Value::String(new))
            if path == ["run"] || old.contains('\n') || new.contains('\n') =>
        {
            diff = line_diff(old, new);
            format!("{subject} changed")
        }
        _ => format!("{subject} changed from {old} to {new}"),
    };
    Reason { diff, ..Reason::new(About::Field, path.join("."), text) }
}

/// A package is described by its version and then its digest.
fn version(package: &Value) -> Option<&str> {
    package.as_str()?.split(' ').next()
}

/// A field that has no words here goes by its path.
fn subject(path: &[&str]) -> String {
    match path {
        ["run"] => "the script".into(),
        ["env", name] => format!("the variable {name}"),
        ["sandbox"] => "the version of frit's sandbox".into(),
        ["version"] => "the version of frit's built-in step".into(),
        ["host", fact @ ..] => format!("the host's {}", fact.join(" ")),
        ["parameters", "packages", name] => format!("the package {name}"),
        ["parameters", "image"] => "the image's digest".into(),
        ["parameters", "env", name] => format!("the image's variable {name}"),
        ["parameters", "commit"] => "the commit".into(),
        ["parameters", "time"] => "the commit's time".into(),
        ["parameters", "sha256"] => "the download's SHA-256".into(),
        ["parameters", rest @ ..] | rest => format!("`{}`", rest.join(".")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_field_of_a_later_version_is_named() {
        let old = json!({"run": "true", "tainted": true, "limits": {"files": 3}});
        let new = json!({"run": "true", "env": {"CC": "gcc"}});
        let texts: Vec<_> = differences(&old, &new).into_iter().map(|one| one.text).collect();
        assert_eq!(texts, ["the variable CC is new: \"gcc\"", "`limits.files` is gone; it was 3"]);
    }
}
