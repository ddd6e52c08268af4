//! Walks the elements of a JUnit report, and keeps only the parts that say how a case went.

use quick_xml::escape::resolve_predefined_entity;
use quick_xml::events::{BytesRef, BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use crate::results::input::{Error, Input};

/// Suites nest a few levels deep. Each open element costs far more memory than its text.
const MAX_DEPTH: usize = 100;

pub(super) struct Element {
    pub(super) tag: String,
    attributes: Vec<(String, String)>,
    pub(super) text: String,
    /// Those that the visitor has put here.
    pub(super) children: Vec<Element>,
    /// Where it starts in the report.
    pub(super) offset: usize,
}

pub(super) trait Visitor {
    /// The attributes that it asks elements for.
    const ATTRIBUTES: &[&str];

    /// Hears of an element before its text. An error is the reason to refuse the report.
    fn open(&mut self, element: &Element, is_root: bool) -> Result<(), String>;

    /// `ancestors` are outermost first.
    fn close(&mut self, element: Element, ancestors: &mut [Element]);
}

/// Fails unless the XML is whole and has an element.
pub(super) fn walk<V: Visitor>(input: Input<'_>, visitor: &mut V) -> Result<(), Error> {
    let mut reader = Reader::from_str(input.text);
    reader.config_mut().expand_empty_elements = true;
    reader.config_mut().allow_dangling_amp = true;
    let (mut open, mut has_root) = (Vec::<Element>::new(), false);
    loop {
        let offset = reader.buffer_position() as usize;
        let event = reader.read_event().map_err(|error| {
            input.error_at_offset(reader.error_position() as usize, format!("broken XML: {error}"))
        })?;
        let taken = match event {
            Event::Start(_) if open.len() == MAX_DEPTH => {
                Err(format!("elements are nested over {MAX_DEPTH} deep; is one never closed?"))
            }
            Event::Start(tag) => Element::new(&tag, offset, V::ATTRIBUTES).and_then(|element| {
                visitor.open(&element, open.is_empty())?;
                open.push(element);
                has_root = true;
                Ok(())
            }),
            Event::End(_) => (open.pop().map(|element| visitor.close(element, &mut open)))
                .ok_or_else(|| "broken XML: this tag was never opened".to_owned()),
            Event::Text(text) => push_text(&mut open, &text),
            Event::CData(text) => push_text(&mut open, &text),
            Event::GeneralRef(reference) => push_text(&mut open, &resolve(&reference)),
            Event::Eof => break,
            _ => Ok(()),
        };
        taken.map_err(|problem| input.error_at_offset(offset, problem))?;
    }
    let problem = match open.last() {
        Some(element) => format!("the report breaks off inside <{}>", element.tag),
        None if has_root => return Ok(()),
        None => "the XML has no <testsuites> or <testsuite>".to_owned(),
    };
    Err(input.error_at_offset(input.text.trim_end().len(), problem))
}

fn push_text(open: &mut [Element], text: &str) -> Result<(), String> {
    match open.last_mut() {
        Some(element) => element.text.push_str(text),
        None if text.trim().is_empty() => {}
        None => return Err("broken XML: there is text outside <testsuites>".to_owned()),
    }
    Ok(())
}

/// Entities that a document declares for itself are never expanded; they stay as written.
fn resolve(reference: &BytesRef<'_>) -> String {
    match reference.resolve_char_ref() {
        Ok(Some(c)) => c.to_string(),
        Ok(None) => resolve_predefined_entity(reference)
            .map_or_else(|| format!("&{};", &**reference), str::to_owned),
        Err(_) => String::new(),
    }
}

impl Element {
    fn new(start: &BytesStart<'_>, offset: usize, wanted: &[&str]) -> Result<Self, String> {
        let tag = start.local_name().into_inner().to_owned();
        let mut attributes = Vec::new();
        for attribute in start.attributes() {
            let attribute = attribute.map_err(|error| format!("broken XML in <{tag}>: {error}"))?;
            let key = attribute.key.into_inner();
            if wanted.contains(&key) {
                let value = attribute.normalized_value(XmlVersion::Implicit1_0);
                let value = value.unwrap_or_else(|_| attribute.value.clone());
                attributes.push((key.to_owned(), value.into_owned()));
            }
        }
        Ok(Self { tag, attributes, text: String::new(), children: Vec::new(), offset })
    }

    pub(super) fn attribute(&self, name: &str) -> Option<&str> {
        let found = self.attributes.iter().find(|(key, _)| key == name);
        found.map(|(_, value)| value.as_str())
    }

    pub(super) fn child(&self, tags: &[&str]) -> Option<&Element> {
        self.children.iter().find(|child| tags.contains(&child.tag.as_str()))
    }
}
