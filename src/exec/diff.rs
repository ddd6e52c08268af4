//! The built-in derivations of a diff: a `compare` for each partition and head, and one `merge`.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::listings::StoredListings;
use crate::model::derivation::Builtin;
use crate::model::digest::Digest;
use crate::model::fault::{Fault, Result};
use crate::model::recipe_format::RecipeFormat;
use crate::model::tree::{Dir, Name, Node, TreePath};
use crate::results::diff::{self, Compared, Subject, Summary};
use crate::results::{self, Labels, MAX_METRICS, Metrics};
use crate::store::{self, Store};

/// Raise this when the same partitions would give another summary.
const MERGE_VERSION: u32 = 1;

pub(crate) const DEFAULT_METRICS: &str = "metrics.jsonl";
const COMPARE: &str = "compare";
const DETAILED: &str = "detailed";
const PARTITION: &str = "partition.json";
const SUMMARY: &str = "summary.json";

/// The output of a cell that wrote metrics.
#[derive(Clone, Debug)]
pub(crate) struct Measured {
    /// The cell's reference, for messages. It is in no key.
    pub(crate) label: String,
    pub(crate) output: Digest,
    /// The metrics file in the output, or in each round's folder.
    pub(crate) metrics: String,
    /// Only a bench has rounds.
    pub(crate) rounds: Option<u32>,
}

impl Measured {
    /// One file for each round of a bench, and else just one. The store must hold them.
    pub(crate) fn read(&self, store: &Store, format: RecipeFormat) -> Result<Vec<Metrics>> {
        let shown = format!("{}/{}", self.label, self.metrics);
        let read = |path: &str| read_metrics(store, self.output, path, &shown, format);
        match self.rounds {
            None => Ok(vec![read(&self.metrics)?]),
            Some(rounds) => {
                (0..rounds).map(|round| read(&format!("{round}/{}", self.metrics))).collect()
            }
        }
    }
}

/// Reads the file at `path` in `output`; messages call it `shown`.
pub(super) fn read_metrics(
    store: &Store,
    output: Digest,
    path: &str,
    shown: &str,
    format: RecipeFormat,
) -> Result<Metrics> {
    match file_at(store, output, path)? {
        Some(file) if file.size > MAX_METRICS => {
            Err(Fault::step(format!("{shown} is over the limit of 4 GiB")))
        }
        Some(file) => Ok(results::read_metrics(shown, &store.read_file(&file)?, format)?),
        None => Err(Fault::step(format!("there is no file {shown}")).help(
            "a measured step writes /out/metrics.jsonl, or the file that its `metrics` key names",
        )),
    }
}

/// `None` if the path leads to no plain file, or through a link.
fn file_at(store: &Store, output: Digest, path: &str) -> Result<Option<crate::model::tree::File>> {
    let Ok(path) = TreePath::parse(path) else { return Ok(None) };
    match store.node_at(output, &path) {
        Ok(Node::File(file)) => Ok(Some(file)),
        Err(error) if error.is_missing() => Err(error.into()),
        Ok(_) | Err(store::Error::Tree(_)) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// One partition against one head. A side is absent if the step has no such cell.
pub(crate) struct Compare {
    pub(crate) base: Option<Measured>,
    pub(crate) head: Option<Measured>,
    /// Decides how the files are decoded, and is the derivation's version.
    pub(crate) format: RecipeFormat,
    /// Whether all listings are compared, and totals have their details. Benches have neither.
    pub(crate) is_detailed: bool,
}

impl Compare {
    /// `None` unless this version of frit would have made that very derivation. `label` names an input.
    pub(crate) fn from_derivation(
        builtin: &Builtin,
        label: impl Fn(&Node) -> String,
    ) -> Option<Self> {
        let side = |name: &str| {
            let (input, parameters) = (builtin.inputs.get(name)?, builtin.parameters.get(name)?);
            let &Node::Dir(output) = input else { return None };
            let metrics = parameters["metrics"].as_str()?.to_owned();
            let rounds = parameters["rounds"].as_u64().map(|rounds| rounds as u32);
            Some(Measured { label: label(input), output, metrics, rounds })
        };
        let format = RecipeFormat::from_number(builtin.version)?;
        Some(Self {
            base: side("base"),
            head: side("head"),
            format,
            is_detailed: builtin.parameters.contains_key(DETAILED),
        })
        .filter(|it| it.derivation() == *builtin)
    }

    pub(crate) fn derivation(&self) -> Builtin {
        let mut builtin = Builtin::new(COMPARE, self.format as u32);
        if self.is_detailed {
            builtin = builtin.with(DETAILED, true);
        }
        for (name, side) in [("base", &self.base), ("head", &self.head)] {
            let Some(side) = side else { continue };
            builtin = builtin
                .with(name, serde_json::json!({"metrics": side.metrics, "rounds": side.rounds}));
            builtin.inputs.insert(name.to_owned(), Node::Dir(side.output));
        }
        builtin
    }

    pub(crate) fn run(&self, store: &Store) -> Result<Digest> {
        let read = |side: &Option<Measured>| {
            side.as_ref().map_or(Ok(Vec::new()), |side| side.read(store, self.format))
        };
        let (mut base, mut head) = (read(&self.base)?, read(&self.head)?);
        let warning = |(name, side, files): (&str, &Option<Measured>, &[Metrics])| {
            let results::Error { line, problem, .. } =
                files.iter().find_map(|it| it.warning.as_ref())?;
            // The cell's label is in no key, so it must stay out of the output.
            Some(format!("the {name}'s {}:{line}: {problem}", side.as_ref()?.metrics))
        };
        let sides = [("base", &self.base, &base[..]), ("head", &self.head, &head[..])];
        let warnings = sides.into_iter().filter_map(warning).collect();
        let mut partition = if self.base.iter().chain(&self.head).any(|side| side.rounds.is_some())
        {
            diff::compare_rounds(&base, &head)?
        } else {
            let (base, head) = (base.pop().unwrap_or_default(), head.pop().unwrap_or_default());
            let outputs = [&self.base, &self.head].map(|side| side.as_ref().map(|it| it.output));
            diff::compare(&base, &head, &mut StoredListings::new(store, outputs), self.is_detailed)?
        };
        partition.warnings = warnings;
        add_files(store, [(PARTITION, serde_json::to_string(&partition).map_err(Fault::machine)?)])
    }
}

/// All that a summary is made from.
#[derive(Serialize)]
pub(crate) struct Merge {
    pub(crate) subject: Subject,
    pub(crate) parts: Vec<Part>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Part {
    /// Pairs of axis and value. A map would lose their order in the key, and the summary shows it.
    pub(crate) cell: Vec<(String, String)>,
    pub(crate) head: String,
    /// The output of its [`Compare`], or why there is none.
    pub(crate) compared: Result<Digest, String>,
    /// The start of the command that replays one of its methods.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) replay: Option<String>,
}

impl Merge {
    pub(crate) fn derivation(&self) -> Result<Builtin> {
        let all = serde_json::to_value(self).map_err(Fault::machine)?;
        Ok(Builtin::new("merge", MERGE_VERSION).with("diff", all))
    }

    /// The store must hold the comparisons.
    pub(crate) fn run(&self, store: &Store) -> Result<Digest> {
        let load = |part: &Part| {
            let partition = match &part.compared {
                Ok(output) => Ok(read_json(store, *output, PARTITION)?),
                Err(reason) => Err(reason.clone()),
            };
            Ok(Compared {
                cell: Labels::from_iter(part.cell.clone()),
                head: part.head.clone(),
                partition,
                replay: part.replay.clone(),
            })
        };
        let compared = self.parts.iter().map(load).collect::<Result<_>>()?;
        let summary = diff::merge(self.subject.clone(), compared);
        add_files(store, summary.files().map_err(Fault::machine)?)
    }
}

/// The summary in a diff's `output`, which the store must hold.
pub(crate) fn read_summary(store: &Store, output: Digest) -> Result<Summary> {
    read_json(store, output, SUMMARY)
}

fn read_json<T: DeserializeOwned>(store: &Store, output: Digest, name: &str) -> Result<T> {
    let damaged = |problem: String| {
        Fault::machine(format!("its stored {name} {problem}")).help("`--rerun` replaces it")
    };
    let file = file_at(store, output, name)?.ok_or_else(|| damaged("is missing".into()))?;
    serde_json::from_slice(&store.read_file(&file)?)
        .map_err(|error| damaged(format!("is not readable: {error}")))
}

fn add_files(
    store: &Store,
    files: impl IntoIterator<Item = (&'static str, String)>,
) -> Result<Digest> {
    let mut dir = Dir::default();
    for (name, text) in files {
        dir.0.insert(Name::fixed(name), Node::File(store.add_bytes(text.as_bytes(), false)?));
    }
    Ok(store.add_dir(dir)?)
}

impl From<results::Error> for Fault {
    fn from(error: results::Error) -> Self {
        Self::step(error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::derivation::Derivation;

    /// A worker makes the comparison again from its derivation, in the client's format.
    #[test]
    fn the_comparison_of_each_format_is_pinned() {
        let output = Digest::of(b"");
        for (format, version) in [(RecipeFormat::One, 1), (RecipeFormat::Two, 2)] {
            let head = Some(Measured {
                label: "a".into(),
                output,
                metrics: DEFAULT_METRICS.into(),
                rounds: None,
            });
            let builtin = Compare { base: None, head, format, is_detailed: false }.derivation();
            assert_eq!(Compare::from_derivation(&builtin, |_| "a".into()).unwrap().format, format);
            let pinned = format!(
                r#"{{"builtin":{{"tool":"compare","version":{version},"parameters":{{"head":{{"metrics":"metrics.jsonl","rounds":null}}}},"inputs":{{"head":{{"dir":"{output}"}}}}}}}}"#
            );
            assert_eq!(Derivation::Builtin(builtin).encode().get(), pinned);
        }
    }
}
