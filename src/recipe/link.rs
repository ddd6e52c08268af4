//! The references of one cell: which steps it names, and what for.

use super::fields::Fields;
use super::reference::Reference;
use super::value::{Data, Value};
use crate::model::diagnostic::{Diagnostic, Span};
use crate::model::tree::Name;

#[derive(Debug)]
pub(crate) struct Link {
    pub role: Role,
    pub reference: Reference,
    pub span: Span,
}

/// The key under which a reference stands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Root,
    Input(Name),
    Runtime,
    Revision,
    Of,
}

impl<'a> Fields<'a> {
    pub(super) fn links(&self) -> Result<Vec<Link>, Diagnostic> {
        let mut links = Vec::new();
        for (key, role) in [("root", Role::Root), ("runtime", Role::Runtime)] {
            let Some(list) = self.value(key) else { continue };
            for item in self.scope.items(list)? {
                if !matches!(&item.data, Data::Text(text) | Data::Plain(text) if text.is_empty()) {
                    links.push(self.link(role.clone(), item)?);
                }
            }
        }
        if let Some(inputs) = self.value("inputs") {
            let entries = inputs.entries().map_err(|error| {
                error.help("each input has a name: `inputs = { src = \"my-source\" }`")
            })?;
            for entry in entries {
                let name = Name::new(entry.key.as_bytes()).map_err(|error| {
                    Diagnostic::new(format!("`{}` cannot name an input: {error}", entry.key))
                        .at(&entry.key_span)
                })?;
                links.push(self.link(Role::Input(name), &entry.value)?);
            }
        }
        for (key, role) in [("revision", Role::Revision), ("of", Role::Of)] {
            if let Some(value) = self.value(key) {
                links.push(self.link(role, value)?);
            }
        }
        Ok(links)
    }

    fn link(&self, role: Role, value: &'a Value) -> Result<Link, Diagnostic> {
        Ok(Link {
            role,
            reference: self.scope.reference(value)?,
            span: self.scope.resolve(value)?.span.clone(),
        })
    }
}
