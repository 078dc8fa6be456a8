//! The sums over all of a log's estimates, and as many of the estimates as memory holds.

use std::collections::BTreeMap;

use super::{Estimate, KindCost};
use crate::cost::Cost;
use crate::log::Kind;

const MOST_LISTED_BYTES: usize = 16 << 20;

#[derive(Default)]
pub(super) struct Ledger {
    all: Sum,
    by_kind: BTreeMap<&'static str, Sum>,
    /// In the order that they were added.
    listed: Vec<Estimate>,
    added: usize,
    has_dropped: bool,
}

#[derive(Clone, Copy, Default)]
struct Sum {
    queries: u64,
    cost: Cost,
}

const NO_KIND: &str = "none";

impl Sum {
    fn add(&mut self, one: &Estimate) {
        let cost = Cost { files: one.files, groups: one.row_groups, bytes: one.bytes as f64 };
        self.queries = self.queries.saturating_add(one.calls);
        self.cost = self.cost + cost * one.calls as f64;
    }

    fn report(self) -> KindCost {
        let mean = self.cost * (1.0 / self.queries.max(1) as f64);
        KindCost {
            queries: self.queries,
            mean_files: mean.files,
            mean_row_groups: mean.groups,
            mean_bytes: mean.bytes,
            total_bytes: self.cost.bytes,
        }
    }
}

impl Ledger {
    pub(super) fn added(&self) -> usize {
        self.added
    }

    pub(super) fn add(&mut self, one: Estimate) {
        self.all.add(&one);
        let none = one.kinds.is_empty().then_some(NO_KIND);
        for name in one.kinds.iter().map(|kind| kind.name()).chain(none) {
            self.by_kind.entry(name).or_default().add(&one);
        }
        self.listed.push(one);
        self.added += 1;
    }

    /// Joins the estimates of one text, and then drops those that read least until the rest fit.
    pub(super) fn keep_costliest(&mut self) {
        let mut by_text: BTreeMap<(&str, u64), usize> = BTreeMap::new();
        let mut calls = vec![0u64; self.listed.len()];
        for (index, one) in self.listed.iter().enumerate() {
            // A view may have changed between two calls, and with it their bytes.
            let first = *by_text.entry((&one.sql, one.bytes)).or_insert(index);
            calls[first] = calls[first].saturating_add(one.calls);
        }
        let mut order =
            Vec::from_iter(by_text.into_iter().map(|((_, bytes), index)| (!bytes, index)));
        order.sort_unstable();
        let mut held = 0;
        for (_, index) in order {
            if held > MOST_LISTED_BYTES {
                (calls[index], self.has_dropped) = (0, true);
            }
            held += footprint(&self.listed[index]);
        }
        let mut calls = calls.into_iter();
        self.listed.retain_mut(|one| {
            one.calls = calls.next().unwrap_or(0);
            one.calls > 0
        });
    }

    pub(super) fn note(&self) -> Option<String> {
        self.has_dropped.then(|| {
            format!(
                "Every query was estimated and is in the sums, but only the {} that read most are listed.",
                self.listed.len()
            )
        })
    }

    pub(super) fn all(&self) -> KindCost {
        self.all.report()
    }

    pub(super) fn by_kind(&self) -> BTreeMap<&'static str, KindCost> {
        let names = Kind::ALL.map(Kind::name).into_iter().chain([NO_KIND]);
        names
            .map(|name| (name, self.by_kind.get(name).copied().unwrap_or_default().report()))
            .collect()
    }

    pub(super) fn into_estimates(self) -> Vec<Estimate> {
        self.listed
    }
}

/// About what an estimate takes in memory.
fn footprint(one: &Estimate) -> usize {
    let length = |text: &Option<String>| text.as_ref().map_or(0, String::len);
    let flags =
        one.flags.iter().map(|flag| 400 + length(&flag.predicate) + length(&flag.replacement));
    400 + one.sql.len() + length(&one.rewrite) + flags.sum::<usize>()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_costliest_stay_in_order_and_the_sums_cover_all() {
        let mut ledger = Ledger::default();
        for line in 0..100 {
            ledger.add(Estimate {
                file: String::new(),
                line,
                sql: "x".repeat(MOST_LISTED_BYTES / 3),
                calls: 1,
                kinds: Vec::new(),
                files: 1.0,
                row_groups: 1.0,
                bytes: line * 7 % 100,
                flags: Vec::new(),
                rewrite: None,
            });
            ledger.keep_costliest();
        }
        assert_eq!((ledger.all().total_bytes, ledger.note().is_some()), (4950.0, true));
        assert!(ledger.into_estimates().iter().map(|one| one.bytes).eq([98, 99, 97]));
    }
}
