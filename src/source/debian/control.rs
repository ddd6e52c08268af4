//! Reads Debian's control format: paragraphs, fields, versions and dates.

use crate::source::lock::PoolFile;

/// The upstream tarball in the paragraph of a source package.
pub(super) fn tarball(entry: &str, package: &str, version: &str) -> Option<PoolFile> {
    let lines = field(entry, "Checksums-Sha256")?.lines();
    let files: Vec<[&str; 3]> = lines
        .filter_map(|line| line.split_whitespace().collect::<Vec<_>>().try_into().ok())
        .collect();
    let ending =
        |name: &str, end: &str| name.rsplit_once('.').is_some_and(|(stem, _)| stem.ends_with(end));
    let upstream = files.iter().find(|[.., name]| ending(name, ".orig.tar"));
    // A package that is Debian's own has a single tarball.
    let native =
        || files.iter().find(|[.., name]| ending(name, ".tar") && !ending(name, ".debian.tar"));
    let [digest, size, name] = upstream.or_else(native)?;
    Some(PoolFile {
        name: package.to_owned(),
        version: version.to_owned(),
        repository: None,
        path: format!("{}/{name}", field(entry, "Directory")?).try_into().ok()?,
        size: size.parse::<i64>().ok()?.try_into().ok()?,
        sha256: digest.parse().ok()?,
    })
}

/// A recipe may leave out the epoch, and Debian's own revision.
pub(super) fn is_version(version: &str, wanted: &str) -> bool {
    let bare = version.split_once(':').map_or(version, |(_, bare)| bare);
    [version, bare].iter().any(|full| {
        *full == wanted || full.rsplit_once('-').is_some_and(|(upstream, _)| upstream == wanted)
    })
}

/// Sorts as Debian's policy says: by epoch, upstream version and revision, each as alternating text
/// and numbers, where `~` comes before the end of the text and letters before other signs.
pub(super) fn version_order(version: &str) -> [Vec<(Vec<i32>, u128)>; 3] {
    let (epoch, rest) = version.split_once(':').unwrap_or(("0", version));
    let (upstream, revision) = rest.rsplit_once('-').unwrap_or((rest, "0"));
    [epoch, upstream, revision].map(|mut part| {
        let weight = |byte: u8| match byte {
            b'~' => -1,
            _ => i32::from(byte) + if byte.is_ascii_alphabetic() { 0 } else { 256 },
        };
        let mut pieces = Vec::new();
        while !part.is_empty() {
            let (text, rest) =
                part.split_at(part.find(|c: char| c.is_ascii_digit()).unwrap_or(part.len()));
            let (digits, rest) =
                rest.split_at(rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len()));
            pieces
                .push((text.bytes().map(weight).chain([0]).collect(), digits.parse().unwrap_or(0)));
            part = rest;
        }
        pieces.push((vec![0], 0));
        pieces
    })
}

/// `Sat, 31 Jan 2026 12:00:00 UTC`.
pub(super) fn parse_date(text: &str) -> Option<std::time::SystemTime> {
    const MONTHS: [&str; 12] =
        ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
    let [_, day, month, year, time, ..] = text.split_whitespace().collect::<Vec<_>>()[..] else {
        return None;
    };
    let month = 1 + MONTHS.iter().position(|name| *name == month)?;
    humantime::parse_rfc3339(&format!("{year}-{month:02}-{day:0>2}T{time:0>8}Z")).ok()
}

/// The paragraphs of a file in Debian's control format, without comments.
pub(super) fn paragraphs(text: &str) -> Vec<String> {
    let lines: Vec<&str> = text.lines().filter(|line| !line.starts_with('#')).collect();
    lines.split(|line| line.trim().is_empty()).map(|lines| lines.join("\n")).collect()
}

/// A field's value, with the lines that continue it.
pub(super) fn field<'t>(paragraph: &'t str, name: &str) -> Option<&'t str> {
    let mut starts = [0].into_iter().chain(paragraph.match_indices('\n').map(|(at, _)| at + 1));
    let value = starts.find_map(|start| {
        let (key, value) = paragraph[start..].split_at_checked(name.len())?;
        value.strip_prefix(':').filter(|_| key.eq_ignore_ascii_case(name))
    })?;
    let mut ends = value.match_indices('\n').map(|(at, _)| at);
    let end = ends.find(|at| !value[at + 1..].starts_with([' ', '\t']));
    Some(value[..end.unwrap_or(value.len())].trim())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::digest::Digest;

    #[test]
    fn versions_sort_as_dpkg_sorts_them() {
        let ascending = [
            "1.0~rc1-1",
            "1.0",
            "1.0-1~deb13u1",
            "1.0-1",
            "1.0-1+b1",
            "1.0a-1",
            "1.0.1-1",
            "1.10-1",
            "1:0.1-1",
        ];
        assert!(ascending.windows(2).all(|pair| version_order(pair[0]) < version_order(pair[1])));
        assert!(is_version("1:22.1.8-1", "22.1.8") && is_version("1:22.1.8-1", "22.1.8-1"));
        assert!(!is_version("3.13.15-1", "3.13.1"));
    }

    #[test]
    fn the_main_tarball_is_found_among_its_neighbours() {
        let sum = Digest::of(b"");
        let files = [
            "a_1.orig-docs.tar.xz",
            "a_1.orig.tar.xz.asc",
            "a_1-1.debian.tar.xz",
            "a_1.orig.tar.xz",
        ];
        let lines: String = files.iter().map(|name| format!("\n {sum} 5 {name}")).collect();
        let entry = format!("Package: a\nChecksums-Sha256:{lines}\nDirectory: pool/main/a/a");
        assert_eq!(
            tarball(&entry, "a", "1-1").unwrap().path.as_str(),
            "pool/main/a/a/a_1.orig.tar.xz"
        );
    }
}
