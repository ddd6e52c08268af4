//! Says a set of cells as the `when` of some entries. They hold in those cells, and in no other.

use std::collections::BTreeSet;

use indexmap::IndexSet;

use crate::recipe::Cell;

/// The values that each of some axes may have.
pub(super) type When = Vec<(String, Vec<String>)>;

/// `all` are the cells of one step, and `wanted` has positions in it.
pub(super) fn cover(all: &[&Cell], wanted: &BTreeSet<usize>) -> Vec<When> {
    let (mut left, mut whens) = (wanted.clone(), Vec::new());
    while let Some(seed) = left.pop_first() {
        let when = grown(all, wanted, all[seed]);
        left.retain(|&at| !holds(&when, all[at]));
        whens.push(when);
    }
    whens
}

fn holds(when: &When, cell: &Cell) -> bool {
    when.iter().all(|(axis, values)| values.iter().any(|value| cell.get(axis) == Some(value)))
}

/// Widens the condition for one cell for as long as it holds in wanted cells only.
fn grown(all: &[&Cell], wanted: &BTreeSet<usize>, seed: &Cell) -> When {
    let reach = |when: &When| Vec::from_iter((0..all.len()).filter(|&at| holds(when, all[at])));
    let fits = |cells: &[usize]| cells.iter().all(|at| wanted.contains(at));
    let mut when: When =
        seed.iter().map(|(axis, value)| (axis.into(), vec![value.into()])).collect();
    for (axis, _) in seed.iter() {
        let wider = When::from_iter(when.iter().filter(|(other, _)| other != axis).cloned());
        if fits(&reach(&wider)) {
            when = wider;
        }
    }
    for index in 0..when.len() {
        let axis = when[index].0.clone();
        let values =
            IndexSet::<&str>::from_iter(wanted.iter().filter_map(|&at| all[at].get(&axis)));
        let adds_wanted_cells = |value: &String| {
            let mut other = when.clone();
            other[index].1 = vec![value.clone()];
            let cells = reach(&other);
            !cells.is_empty() && fits(&cells)
        };
        let values = values.into_iter().map(str::to_owned).filter(adds_wanted_cells).collect();
        when[index].1 = values;
    }
    when
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Three axes, of two, three and three values.
    fn cell(number: usize) -> Cell {
        let values = [number / 9, number / 3 % 3, number % 3].map(|value| value.to_string());
        ["api", "compiler", "driver"].into_iter().zip(values).collect()
    }

    #[test]
    fn an_axis_that_makes_no_difference_is_left_out() {
        let all = Vec::from_iter((0..18).map(cell));
        let cover = |wanted: &[usize]| {
            format!("{:?}", cover(&Vec::from_iter(&all), &wanted.iter().copied().collect()))
        };
        assert_eq!(cover(&Vec::from_iter(0..18)), "[[]]");
        assert_eq!(cover(&[3, 4, 5, 12, 13, 14]), r#"[[("compiler", ["1"])]]"#);
        assert_eq!(cover(&[0, 2, 9, 11]), r#"[[("compiler", ["0"]), ("driver", ["0", "2"])]]"#);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn the_entries_hold_in_the_wanted_cells_alone(states in prop::collection::vec(0..4, 18)) {
            let (excluded, unwanted) = (0, 1);
            let cells = (0..18).filter(|&number| states[number] != excluded);
            let (all, states): (Vec<_>, Vec<_>) = cells.map(|it| (cell(it), states[it])).unzip();
            let wanted = BTreeSet::from_iter((0..all.len()).filter(|&at| states[at] != unwanted));
            let whens = cover(&Vec::from_iter(&all), &wanted);
            let held = (0..all.len()).filter(|&at| whens.iter().any(|when| holds(when, &all[at])));
            prop_assert_eq!(BTreeSet::from_iter(held), wanted);
        }
    }
}
