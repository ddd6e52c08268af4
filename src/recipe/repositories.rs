//! The `repositories` of a `packages` step.

use url::Url;

use super::fields::{Fields, Text};
use super::keys::REPOSITORY_KEYS;
use super::spec::Repository;
use super::value::{Entry, Value};
use crate::model::diagnostic::{Diagnostic, Result};

const EXAMPLE: &str = "a repository is \
    `{ url = \"https://apt.example.org\", suite = \"stable\", key = \"example.asc\" }`";

/// `read_url` makes a URL absolute.
pub(super) fn read(
    fields: &Fields,
    has_suite: bool,
    read_url: fn(Text) -> Result<String>,
) -> Result<Vec<Repository>> {
    let tables =
        fields.value("repositories").map_or(Ok(Vec::new()), |it| fields.scope.items(it))?;
    if tables.is_empty() && !has_suite {
        let error = fields.step.span_of("suite").error("`suite = false` needs `repositories`");
        return Err(error.help(EXAMPLE));
    }
    tables.into_iter().map(|table| one(fields, table, read_url)).collect()
}

fn one<'a>(
    fields: &Fields<'a>,
    table: &'a Value,
    read_url: fn(Text) -> Result<String>,
) -> Result<Repository> {
    let (scope, entries) = (&fields.scope, table.entries().map_err(|error| error.help(EXAMPLE))?);
    let keys = || REPOSITORY_KEYS.iter().map(|known| known.name);
    if let Some(Entry { key, key_span, .. }) =
        entries.iter().find(|entry| keys().all(|known| known != entry.key))
    {
        let error = key_span.error(format!("a repository has no key `{key}`"));
        return Err(error.suggest(key, "keys", keys()));
    }
    let get = |key: &str| entries.iter().find(|entry| entry.key == key).map(|entry| &entry.value);
    let required = |key: &str| {
        let missing = || table.span.error(format!("this repository has no `{key}`")).help(EXAMPLE);
        get(key).ok_or_else(missing)
    };
    let (url, name) = Text::read(scope, required("url")?, |text| {
        let written = text.text.to_string();
        let url = read_url(text)?;
        name_of(&url, written).map(|name| (url, name))
    })?;
    let suite = Text::read(scope, required("suite")?, apt_name)?;
    let is_flat = suite.ends_with('/');
    let mut components = match get("components") {
        Some(list) => Text::read_list(scope, list, apt_name)?,
        None => Vec::new(),
    };
    if let Some(list) = get("components").filter(|_| is_flat && !components.is_empty()) {
        let note = "a `suite` that ends in `/` is the folder of a flat repository";
        return Err(list.span.error("a flat repository has no components").note(note));
    }
    components.extend((components.is_empty() && !is_flat).then(|| "main".to_owned()));
    components.sort();
    components.dedup();
    let key = Text::read(scope, required("key")?, |text| match text.text.contains("://") {
        true => Err(text.invalid("a path").help("download the key, check it, and commit it")),
        false => text.host_path(),
    })?;
    Ok(Repository { url, name, suite, components, key })
}

fn name_of(url: &str, written: String) -> Result<String> {
    use url::Position::{AfterPath, BeforeHost};
    let name = match Url::parse(url) {
        Ok(url) if url.query().is_some() || url.fragment().is_some() => {
            return Err(Diagnostic::new("a repository's URL cannot have a `?` or a `#`"));
        }
        Ok(url) if url.scheme() != "file" => {
            format!("{}://{}", url.scheme(), &url[BeforeHost..AfterPath])
        }
        _ => written,
    };
    Ok(name.trim_end_matches('/').to_owned())
}

/// A suite or a component. Other text could add a field to apt's list of sources.
fn apt_name(text: Text) -> Result<String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || c.is_whitespace() || "-._/+~".contains(c);
    if !text.text.chars().all(is_plain) {
        return Err(text.invalid("a name of letters, digits and `-._/+~`"));
    }
    text.word()
}
