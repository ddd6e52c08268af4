//! Lines up the rounds of a bench's base and head.

use std::collections::BTreeMap;

use super::compare::{Rounds, Values, agreed_scales};
use super::highlights::TOP;
use super::{Partition, RowName};
use crate::results::{Error, Labels, Metrics};

/// Compares a bench, given a file for each round. Equal positions were measured together.
pub(crate) fn compare_rounds(base: &[Metrics], head: &[Metrics]) -> Result<Partition, Error> {
    let scales = agreed_scales(base.iter().chain(head))?;
    let mut values: BTreeMap<(&str, &str, &Labels), [Values; 2]> = BTreeMap::new();
    for (side, rounds) in [base, head].into_iter().enumerate() {
        for (round, metrics) in rounds.iter().enumerate() {
            for row in metrics.measurements() {
                let sides = (values.entry((row.metric, row.name, row.tags)))
                    .or_insert_with(|| [vec![None; base.len()], vec![None; head.len()]]);
                sides[side][round] = Some(row.value.to_f64());
            }
        }
    }

    let mut partition = Partition::default();
    for ((metric, name, tags), [base, head]) in values {
        let diff = partition.metrics.entry(metric.to_owned()).or_default();
        diff.total.scale.clone_from(&scales[metric]);
        let row = RowName::new(name, tags);
        let (count, names) = if base.iter().all(Option::is_none) {
            (&mut diff.total.only_head, &mut diff.highlights.only_head)
        } else if head.iter().all(Option::is_none) {
            (&mut diff.total.only_base, &mut diff.highlights.only_base)
        } else {
            diff.benchmarks.push(Rounds { row, base, head });
            continue;
        };
        *count += 1;
        if names.len() < TOP {
            names.push(row);
        }
    }
    Ok(partition)
}
