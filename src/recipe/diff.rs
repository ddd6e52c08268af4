//! Reads a `diff` step.

use super::fields::{Fields, Text};
use super::spec::DiffSpec;
use crate::model::diagnostic::Result;

impl Fields<'_> {
    pub(super) fn diff(&self) -> Result<DiffSpec> {
        let heads = match self.step.field("head") {
            Some(_) => without_repeats(self.list("head", Text::string)?),
            None => vec!["head".to_owned()],
        };
        if heads.is_empty() {
            return Err(self.step.span_of("head").error("`head` is empty"));
        }
        let aggregates = self.table("aggregate", |_| Ok(()), is_geomean)?.into_iter();
        Ok(DiffSpec {
            axis: self.required("axis", Text::string)?,
            base: self.one("base", Text::string)?.unwrap_or_else(|| "base".to_owned()),
            heads,
            group: without_repeats(self.list("group", Text::string)?),
            fail_above: self.table("fail_above", |_| Ok(()), Text::percentage)?,
            fail_row_above: self.table("fail_row_above", |_| Ok(()), Text::percentage)?,
            max_differing: self.one("max_differing", Text::count)?,
            max_missing: self.one("max_missing", share)?,
            geomeans: aggregates
                .filter_map(|(metric, is_geomean)| is_geomean.then_some(metric))
                .collect(),
            replay: self.command("replay")?.unwrap_or_default(),
        })
    }
}

fn without_repeats(items: Vec<String>) -> Vec<String> {
    items.into_iter().collect::<indexmap::IndexSet<_>>().into_iter().collect()
}

fn share(text: Text<'_>) -> Result<f64> {
    let too_much = text.invalid("a percentage from 0% to 100%");
    Some(text.percentage()?).filter(|share| *share <= 1.0).ok_or(too_much)
}

fn is_geomean(text: Text<'_>) -> Result<bool> {
    match &*text.text {
        "geomean" => Ok(true),
        "sum" => Ok(false),
        _ => Err(text.invalid("`sum` or `geomean`")),
    }
}
