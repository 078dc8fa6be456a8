//! Keeps a log with many distinct queries within memory, by letting one query stand for several.
//!
//! The survivor is drawn by calls and takes the calls of the rest, so means over the sample are
//! unbiased. Only queries of one form are merged while forms are few, which keeps the shares exact.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use super::{Kinds, Query};
use crate::sql::{Atom, Scan, Value};

/// The most memory that distinct queries take.
pub(super) const MOST_QUERY_BYTES: usize = 64 << 20;

/// What the queries that one stands for have in common, from the most to the least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Likeness {
    /// Nothing is merged.
    Text,
    /// Their tables, the columns that they read, and those that they could prune on.
    Form,
    PruningColumns,
    Nothing,
}

impl Query {
    /// About what it takes in memory, with the allocator's overhead and spare room in lists.
    pub(super) fn footprint(&self) -> usize {
        let path = |path: &[String]| 100 + path.iter().map(|part| 40 + part.len()).sum::<usize>();
        let value = |value: &Value| match value {
            Value::Text(text) => 80 + text.len(),
            _ => 48,
        };
        let atom = |atom: &Atom| {
            let origin = atom.origin.as_ref().map_or(0, |origin| 300 + 2 * origin.text.len());
            200 + origin + path(&atom.column) + atom.test.values().map(value).sum::<usize>()
        };
        let scan = |scan: &Scan| {
            let names = scan.names.iter().map(|name| 150 + 2 * name.to_string().len());
            let columns = scan.columns.named.iter().map(|named| path(named));
            800 + names
                .chain(columns)
                .chain(scan.filter.atoms().into_iter().map(atom))
                .sum::<usize>()
        };
        300 + self.text.len() + self.scans.iter().map(scan).sum::<usize>()
    }

    /// A hash that is the same for queries that are so much alike.
    fn form(&self, likeness: Likeness, kinds: &Kinds) -> u64 {
        let mut hasher = DefaultHasher::new();
        if likeness == Likeness::PruningColumns {
            kinds.columns(&self.scans).hash(&mut hasher);
        }
        for scan in self.scans.iter().filter(|_| likeness == Likeness::Form) {
            let pruning = kinds.columns(std::slice::from_ref(scan));
            (&scan.names, &scan.columns.named, pruning).hash(&mut hasher);
        }
        hasher.finish()
    }
}

/// Merges queries until they take half of their memory at most. Gives how alike the merged ones are.
pub(super) fn thin(
    queries: &mut Vec<Query>,
    kinds: &Kinds,
    random: &mut fastrand::Rng,
) -> Likeness {
    let mut least = Likeness::Form;
    while queries.len() > 1
        && queries.iter().map(Query::footprint).sum::<usize>() > MOST_QUERY_BYTES / 2
    {
        // At most a quarter of them end with enough calls, and a quarter are the last of their form.
        let quarter = queries.len().div_ceil(4);
        let enough = queries.iter().map(|query| query.calls as f64).sum::<f64>() / quarter as f64;
        let mut forms = Vec::new();
        for likeness in [Likeness::Form, Likeness::PruningColumns, Likeness::Nothing] {
            forms = Vec::from_iter(queries.iter().map(|query| query.form(likeness, kinds)));
            let mut distinct = forms.clone();
            distinct.sort_unstable();
            distinct.dedup();
            least = least.max(likeness);
            if distinct.len() <= quarter {
                break;
            }
        }
        // For each form, the query that still takes others in.
        let mut open: HashMap<u64, usize> = HashMap::new();
        let before = queries.len();
        for (query, form) in std::mem::take(queries).into_iter().zip(forms) {
            if quarter > 1 && query.calls as f64 >= enough {
                queries.push(query);
                continue;
            }
            let Some(&index) = open.get(&form) else {
                open.insert(form, queries.len());
                queries.push(query);
                continue;
            };
            let calls = queries[index].calls.saturating_add(query.calls);
            if random.u64(..calls) < query.calls {
                queries[index] = query;
            }
            queries[index].calls = calls;
            if quarter > 1 && calls as f64 >= enough {
                open.remove(&form);
            }
        }
        debug_assert!(queries.len() < before);
    }
    least
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_query_survives_in_proportion_to_its_calls() {
        // They share one text, so they count as large and take little.
        let text: std::sync::Arc<str> = "x".repeat(MOST_QUERY_BYTES / 2000).into();
        let query = |line: u64| {
            let calls = if line == 0 { 100_000 } else { 1 + line % 2 * 2 };
            Query { file: "".into(), line, text: text.clone(), calls, scans: Vec::new() }
        };
        let mut of_odd_lines = 0;
        for seed in 0..20 {
            let mut queries = Vec::from_iter((0..=20_000).map(query));
            thin(&mut queries, &Kinds::new(&[]), &mut fastrand::Rng::with_seed(seed));
            assert!(queries.len() < 1000);
            let calls = |is_wanted: &dyn Fn(u64) -> bool| -> u64 {
                queries.iter().filter(|query| is_wanted(query.line)).map(|query| query.calls).sum()
            };
            assert_eq!((calls(&|line| line == 0), calls(&|line| line > 0)), (100_000, 40_000));
            of_odd_lines += calls(&|line| line % 2 == 1);
        }
        assert!((28_500..31_500).contains(&(of_odd_lines / 20)), "{}", of_odd_lines / 20);
    }
}
