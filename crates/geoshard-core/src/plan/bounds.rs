//! What can be done with a plan's ranges, be they of cells or of fields.

use std::collections::BTreeSet;

use super::fields::{FieldRange, FieldRule, range_of};
use super::{Assignment, Plan, PlanError, PlanOptions, Range, Ranges, Spread, with_ranges};
use crate::Cell;

fn refusal<T>(reason: impl Into<String>) -> Result<T, PlanError> {
    Err(PlanError::Option(reason.into()))
}

const NO_RANGES: &str = "the plan has no ranges";

impl Plan {
    /// A plan whose ranges start at these cells, after a first that has all before them.
    ///
    /// # Errors
    /// If they are not in the grid's order, or `options` has another number of partitions.
    pub fn by_cell_ranges(options: PlanOptions, bounds: &[String]) -> Result<Self, PlanError> {
        let base = Self::new(with_ranges(options, bounds.len() + 1)?)?;
        let first = Cell::new(base.grid, 0, *base.grid.resolutions().start());
        let cells = bounds
            .iter()
            .map(|bound| base.grid.parse_cell(bound))
            .collect::<Result<Vec<_>, _>>()?;
        let finest = cells
            .iter()
            .map(|cell| cell.resolution())
            .fold(base.grid.metre_resolution().max(base.resolution), u8::max);
        let ranges = (0..)
            .zip([first].into_iter().chain(cells))
            .map(|(partition, from)| Range { from, partition });
        base.with_cell_ranges(
            Ranges { finest, ranges: ranges.collect(), pins: Vec::new() },
            base.partitions(),
        )
    }

    /// The key that each range starts at, with its partition, in order. The first has none. It is empty
    /// for a plan with no ranges.
    pub fn bounds(&self) -> Vec<(Option<String>, u32)> {
        let of_cells = self
            .ranges()
            .into_iter()
            .flat_map(|own| &own.ranges)
            .map(|range| (range.from.to_string(), range.partition));
        let of_fields = self.field_ranges().into_iter().flat_map(|(key, ranges)| {
            ranges.iter().map(|range| (key.spell(&range.from), range.partition))
        });
        of_cells
            .chain(of_fields)
            .enumerate()
            .map(|(index, (from, partition))| ((index > 0).then_some(from), partition))
            .collect()
    }

    /// The partitions that a scan from one key to another must read, both included. Give cells, or a
    /// key's values with no salt. It is all of them unless the plan's ranges keep the keys' order.
    ///
    /// # Errors
    /// If `from` comes after `to`, or either is not a cell where the plan has ranges of cells.
    pub fn scan(&self, from: &str, to: &str) -> Result<Vec<u32>, PlanError> {
        let backwards = || refusal("the scan's start comes after its end");
        let mut touched = BTreeSet::new();
        if let Some(own) = self.ranges() {
            let span = self.grid.parse_cell(from)?.path()..self.grid.parse_cell(to)?.path_end();
            if span.is_empty() {
                return backwards();
            }
            let [first, last] = [span.start, span.end - 1].map(|path| own.range_index(path));
            touched.extend(own.ranges[first..=last].iter().map(|range| range.partition));
            touched.extend(
                own.pins
                    .iter()
                    .filter(|pin| span.contains(&pin.cell.path()))
                    .flat_map(|pin| &pin.partitions),
            );
        } else if let Some((key, ranges)) = self.field_ranges().filter(|(key, _)| key.can_scan()) {
            let plain = super::FieldKey { spread: Spread::None, ..key.clone() };
            // Whatever goes on from the last key's values is included.
            let [start, end] = [
                plain.order(&plain.parse(from)),
                [plain.order(&plain.parse(to)), vec![255]].concat(),
            ];
            if start > end {
                return backwards();
            }
            let salts = if let Spread::Salt(salts) = key.spread {
                (0..salts).map(|salt| key.order(&[salt.to_string()])).collect()
            } else {
                vec![Vec::new()]
            };
            for salt in salts {
                let [first, last] =
                    [&start, &end].map(|order| range_of(ranges, &[&salt[..], order].concat()));
                touched.extend(ranges[first..=last].iter().map(|range| range.partition));
            }
        } else {
            touched.extend(0..self.partitions());
        }
        Ok(touched.into_iter().collect())
    }

    /// Splits the range that holds `at`. From there to its end goes to an idle partition, or else a
    /// new one. No other key moves.
    ///
    /// # Errors
    /// If the plan has no ranges, or one starts at that key.
    pub fn split(&self, at: &str) -> Result<Self, PlanError> {
        let used = self.used_partitions();
        let partition =
            (0..self.partitions()).find(|one| !used.contains(one)).unwrap_or(self.partitions());
        let count = self.partitions().max(partition + 1);
        if let Some(mut own) = self.ranges().cloned() {
            let from = self.grid.parse_cell(at)?;
            own.ranges.insert(own.range_index(from.path()) + 1, Range { from, partition });
            return self.with_cell_ranges(own, count);
        }
        let Some((key, ranges)) = self.field_ranges() else { return refusal(NO_RANGES) };
        let (mut ranges, new) = (ranges.to_vec(), FieldRange::new(key, key.parse(at), partition));
        if let Spread::Salt(salts) = key.spread
            && !(new.from.len() > 1 && new.from[0].parse().is_ok_and(|salt: u32| salt < salts))
        {
            return refusal(format!(
                "each salt has ranges of its own: give SALT|KEY, with a salt from 0 to {}",
                salts - 1
            ));
        }
        let holder = range_of(&ranges, &new.order);
        if ranges[holder].order == new.order {
            return refusal("a range starts at that key already");
        }
        ranges.insert(holder + 1, new);
        Self::of_fields(self.options(count), key.clone(), FieldRule::Range(ranges))
    }

    /// Gives two neighbouring partitions' keys to the one with the lower number. No other key moves, so
    /// the other is idle until a split takes it, unless it is the last.
    ///
    /// # Errors
    /// If no ranges of theirs are neighbours.
    pub fn merge(&self, one: u32, other: u32) -> Result<Self, PlanError> {
        let (kept, freed) = (one.min(other), one.max(other));
        if freed >= self.partitions() {
            return refusal(format!("the plan's last partition is {}", self.partitions() - 1));
        }
        let meet = |pair: &[(_, u32)]| {
            [pair[0].1.min(pair[1].1), pair[0].1.max(pair[1].1)] == [kept, freed]
        };
        if kept == freed || !self.bounds().windows(2).any(meet) {
            return refusal(format!(
                "partitions {one} and {other} have no ranges that are neighbours"
            ));
        }
        let count = self.partitions() - u32::from(freed + 1 == self.partitions());
        let hand_over =
            |partition: &mut u32| *partition = if *partition == freed { kept } else { *partition };
        if let Some(mut own) = self.ranges().cloned() {
            own.ranges.iter_mut().map(|range| &mut range.partition).for_each(hand_over);
            own.pins.iter_mut().flat_map(|pin| &mut pin.partitions).for_each(hand_over);
            own.ranges.dedup_by_key(|range| range.partition);
            return self.with_cell_ranges(own, count);
        }
        let Some((key, ranges)) = self.field_ranges() else { return refusal(NO_RANGES) };
        let mut ranges = ranges.to_vec();
        ranges.iter_mut().map(|range| &mut range.partition).for_each(hand_over);
        ranges.dedup_by_key(|range| range.partition);
        Self::of_fields(self.options(count), key.clone(), FieldRule::Range(ranges))
    }

    fn used_partitions(&self) -> BTreeSet<u32> {
        let pinned = self
            .ranges()
            .into_iter()
            .flat_map(|own| &own.pins)
            .flat_map(|pin| pin.partitions.clone());
        self.bounds().into_iter().map(|(_, partition)| partition).chain(pinned).collect()
    }

    /// Its fixed choices, with this many partitions.
    pub(crate) fn options(&self, partitions: u32) -> PlanOptions {
        PlanOptions { partitions: Some(partitions), ..PlanOptions::default() }.or_those_of(self)
    }

    fn with_cell_ranges(&self, own: Ranges, partitions: u32) -> Result<Self, PlanError> {
        if let Some([before, after]) =
            own.ranges.windows(2).find(|pair| pair[0].from.path() >= pair[1].from.path())
        {
            return refusal(format!(
                "bounds must rise in the grid's order, and {} does not start after {}",
                after.from, before.from
            ));
        }
        if own.ranges.iter().any(|range| range.from.resolution() > own.finest) {
            return refusal(format!(
                "a bound is finer than the plan's finest resolution, {}",
                own.finest
            ));
        }
        Ok(Self::new(self.options(partitions))?
            .with_assignment(self.resolution, Assignment::Range(own)))
    }

    /// Checks that records which match in the two plans' keys are always on partitions of one number,
    /// so that their topics can be joined partition by partition. The fields may have other names.
    ///
    /// # Errors
    /// Says what differs.
    pub fn check_joinable(&self, other: &Self) -> Result<(), PlanError> {
        let both = [self, other];
        let fault = match (self.fields(), other.fields()) {
            _ if both.iter().any(|plan| matches!(plan.assignment, Assignment::Keyless(_))) => {
                "one has no key".to_owned()
            }
            _ if self.partitions != other.partitions => format!(
                "one has {} partitions, and the other {}",
                self.partitions, other.partitions
            ),
            _ if self.strategy() != other.strategy() => {
                format!("one assigns by {}, and the other by {}", self.strategy(), other.strategy())
            }
            (Some(a), Some(b))
                if (a.key.names.len(), a.key.spread) != (b.key.names.len(), b.key.spread) =>
            {
                "their keys differ in their number of fields, or in how they are spread".to_owned()
            }
            (Some(a), Some(b)) if a.rule == b.rule => return Ok(()),
            (Some(_), Some(_)) => "their hashes or bounds differ".to_owned(),
            _ if self.scheme() != other.scheme() => {
                format!("one is keyed by {}, and the other by {}", self.scheme(), other.scheme())
            }
            _ if !(self.keeps_order() && other.keeps_order()) => {
                "a salted cell's records are on several partitions".to_owned()
            }
            _ if self.anchor != other.anchor => "their anchors differ".to_owned(),
            _ if self.assignment == other.assignment
                && (self.resolution == other.resolution || self.ranges().is_some()) =>
            {
                return Ok(());
            }
            _ => "their resolutions, hashes, areas or ranges differ".to_owned(),
        };
        refusal(fault)
    }
}
