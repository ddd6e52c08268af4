//! The lines of one `.gitignore`, read as git reads them.
//!
//! The glob libraries differ from git on braces, `[[:upper:]]`, tabs and malformed lines, and
//! compile a regular expression for each file.

pub(super) struct Patterns(Vec<Pattern>);

struct Pattern {
    parts: Vec<Part>,
    keeps: bool,
    only_folders: bool,
    /// It is matched against the whole path, and not just the last name.
    anchored: bool,
}

enum Part {
    Byte(u8),
    /// `?` or `[...]`, with a flag for each byte.
    OneOf(Box<[bool; 256]>),
    /// `*`
    InName,
    /// `**/`
    Folders,
    /// `**` at the end.
    Anything,
}

impl Patterns {
    /// Like git, this passes over a line that is no pattern.
    pub(super) fn parse(text: &[u8]) -> Self {
        let text = text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text);
        Self(text.split(|&byte| byte == b'\n').filter_map(Pattern::parse).collect())
    }

    /// `path` starts at the file's folder. Returns `None` if no line matches.
    pub(super) fn ignores(&self, path: &[u8], is_folder: bool) -> Option<bool> {
        let name = path.rsplit(|&byte| byte == b'/').next()?;
        let mut patterns = self.0.iter().filter(|pattern| is_folder || !pattern.only_folders);
        let last = patterns.rfind(|it| matches(&it.parts, if it.anchored { path } else { name }));
        last.map(|pattern| !pattern.keeps)
    }
}

impl Pattern {
    fn parse(line: &[u8]) -> Option<Self> {
        let line = line.strip_suffix(b"\r").unwrap_or(line).split(|&byte| byte == 0).next()?;
        let mut line = without_trailing_spaces(line);
        if *line.first()? == b'#' {
            return None;
        }
        let keeps = skip(&mut line, b'!');
        let only_folders = line.ends_with(b"/");
        line = line.strip_suffix(b"/").unwrap_or(line);
        let anchored = line.contains(&b'/');
        skip(&mut line, b'/');
        Some(Self { parts: parts(line)?, keeps, only_folders, anchored })
    }
}

/// Takes `byte` off the front, if it is there.
fn skip(text: &mut &[u8], byte: u8) -> bool {
    text.first() == Some(&byte) && text.split_off_first().is_some()
}

fn without_trailing_spaces(line: &[u8]) -> &[u8] {
    let end = line.iter().rposition(|&byte| byte != b' ').map_or(0, |last| last + 1);
    let backslashes = line[..end].iter().rev().take_while(|&&byte| byte == b'\\').count();
    &line[..line.len().min(end + backslashes % 2)]
}

fn parts(mut text: &[u8]) -> Option<Vec<Part>> {
    let mut parts = Vec::new();
    while let Some(&byte) = text.split_off_first() {
        let starts_name = matches!(parts.last(), None | Some(Part::Byte(b'/') | Part::Folders));
        parts.push(match byte {
            b'\\' => Part::Byte(*text.split_off_first()?),
            b'?' => Part::OneOf(Box::new([true; 256])),
            b'[' => Part::OneOf(class(&mut text)?),
            b'*' => {
                let more = std::iter::from_fn(|| skip(&mut text, b'*').then_some(()));
                let is_double = more.count() > 0 && starts_name;
                if is_double && skip(&mut text, b'/') {
                    Part::Folders
                } else if is_double && (text.is_empty() || text.starts_with(b"\\/")) {
                    Part::Anything
                } else {
                    Part::InName
                }
            }
            _ => Part::Byte(byte),
        });
    }
    Some(parts)
}

/// Reads what follows a `[`.
fn class(text: &mut &[u8]) -> Option<Box<[bool; 256]>> {
    let is_negated = skip(text, b'!') || skip(text, b'^');
    let mut members = Box::new([is_negated; 256]);
    let next = |text: &mut &[u8]| {
        skip(text, b'\\');
        text.split_off_first().copied()
    };
    loop {
        let inside = text.strip_prefix(b"[:").and_then(|rest| rest.split(|&b| b == b']').next());
        if let Some(name) = inside.and_then(|inside| inside.strip_suffix(b":")) {
            (0..=255)
                .filter(named_class(name)?)
                .for_each(|b| members[usize::from(b)] = !is_negated);
            *text = text.get(name.len() + b"[::]".len()..)?;
        } else {
            let first = next(text)?;
            let is_range = text.get(1) != Some(&b']') && skip(text, b'-');
            let last = if is_range { next(text)?.max(first) } else { first };
            members[usize::from(first)..=usize::from(last)].fill(!is_negated);
        }
        if skip(text, b']') {
            return Some(members);
        }
    }
}

fn named_class(name: &[u8]) -> Option<fn(&u8) -> bool> {
    Some(match name {
        b"alnum" => u8::is_ascii_alphanumeric,
        b"alpha" => u8::is_ascii_alphabetic,
        b"blank" => |byte| b" \t".contains(byte),
        b"cntrl" => u8::is_ascii_control,
        b"digit" => u8::is_ascii_digit,
        b"graph" => u8::is_ascii_graphic,
        b"lower" => u8::is_ascii_lowercase,
        b"print" => |byte| (b' '..=b'~').contains(byte),
        b"punct" => u8::is_ascii_punctuation,
        b"space" => |byte| b" \t\n\r".contains(byte),
        b"upper" => u8::is_ascii_uppercase,
        b"xdigit" => u8::is_ascii_hexdigit,
        _ => return None,
    })
}

/// Tracks every length of `text` that the parts so far can cover, so no pattern takes long.
fn matches(parts: &[Part], text: &[u8]) -> bool {
    let clashes = |(part, byte): (&Part, &u8)| matches!(part, Part::Byte(own) if own != byte);
    if parts.first().zip(text.first()).into_iter().chain(parts.last().zip(text.last())).any(clashes)
    {
        return false;
    }
    let mut covered = vec![false; text.len() + 1];
    covered[0] = true;
    for part in parts {
        let is_star = !matches!(part, Part::Byte(_) | Part::OneOf(_));
        // Whether the part can start just before this byte, and whether anywhere before it.
        let (mut here, mut earlier) = (covered[0], false);
        covered[0] &= is_star;
        for (at, &byte) in text.iter().enumerate() {
            earlier |= here;
            let grows = match part {
                Part::Byte(own) => here && byte == *own,
                Part::OneOf(members) => here && byte != b'/' && members[usize::from(byte)],
                Part::InName => covered[at] && byte != b'/',
                Part::Folders => earlier && byte == b'/',
                Part::Anything => earlier,
            };
            here = covered[at + 1];
            covered[at + 1] = grows || here && is_star;
        }
    }
    covered[text.len()]
}

#[test]
fn odd_lines_mean_what_they_mean_to_git() {
    for (line, path, is_ignored) in [
        ("***/a[0-9]", "src/x/a1", true),
        ("[[:upper:]]*", "A1", true),
        ("[[:upper:]]*", "a1", false),
        ("a.o\t", "a.o", false),
        ("[z-a]", "z", true),
        ("[a", "[a", false),
        ("{a,b}", "a", false),
        ("a\\  ", "a ", true),
        (&"*a".repeat(100), &"a".repeat(99), false),
    ] {
        let answer = Patterns::parse(line.as_bytes()).ignores(path.as_bytes(), false);
        assert_eq!(answer == Some(true), is_ignored, "{line}");
    }
}
