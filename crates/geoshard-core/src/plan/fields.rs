//! Assignment by the hash or the range of a [`FieldKey`].

use std::borrow::Cow;

use super::{Assignment, FieldKey, Key, Plan, PlanError, PlanOptions, Route, Spread};
use crate::KeyHash;
use crate::rejection::excerpt;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Fields {
    pub(crate) key: FieldKey,
    pub(crate) rule: FieldRule,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum FieldRule {
    Hash(KeyHash),
    /// In order. The first has no parts, so it starts before every key.
    Range(Vec<FieldRange>),
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct FieldRange {
    pub(crate) from: Vec<String>,
    pub(crate) order: Vec<u8>,
    pub(crate) partition: u32,
}

impl FieldRange {
    pub(crate) fn new(key: &FieldKey, from: Vec<String>, partition: u32) -> Self {
        Self { order: key.order(&from), from, partition }
    }
}

/// The index of the range that holds a key.
pub(crate) fn range_of(ranges: &[FieldRange], order: &[u8]) -> usize {
    ranges.partition_point(|range| *range.order <= *order) - 1
}

impl Fields {
    pub(crate) fn route(&self, plan: &Plan, values: Vec<Cow<'_, str>>) -> Route {
        let parts = self.key.parts(values);
        let key = Key::named(self.key.spell(&parts).into());
        let partition = match &self.rule {
            FieldRule::Hash(hash) => plan.hash_partition(*hash, &key),
            FieldRule::Range(ranges) => ranges[range_of(ranges, &self.key.order(&parts))].partition,
        };
        Route { key, partition }
    }
}

impl Plan {
    /// A plan that hashes these fields.
    ///
    /// # Errors
    /// If the number of partitions is out of range, or the key is spread, which only ranges need.
    pub fn by_field_hash(options: PlanOptions, key: FieldKey) -> Result<Self, PlanError> {
        if key.spread != Spread::None {
            return Err(PlanError::Option(
                "a hash spreads any key already, so only ranges take a remedy".to_owned(),
            ));
        }
        Self::of_fields(options, key, FieldRule::Hash(options.hash.unwrap_or_default()))
    }

    /// A plan whose ranges start at these keys, after a first that has all before them. A bound may
    /// be the first values of a composite key. With a salt, each salt has these ranges.
    ///
    /// # Errors
    /// If the bounds do not rise, or `options` has another number of partitions.
    pub fn by_field_ranges(
        options: PlanOptions,
        key: FieldKey,
        bounds: &[String],
    ) -> Result<Self, PlanError> {
        let salts = match key.spread {
            Spread::Salt(salts) => Vec::from_iter((0..salts).map(|salt| Some(salt.to_string()))),
            _ => vec![None],
        };
        let own = Vec::from_iter(
            [Vec::new()].into_iter().chain(bounds.iter().map(|bound| key.parse(bound))),
        );
        let starts = salts.iter().flat_map(|salt| {
            own.iter().map(|parts| Vec::from_iter(salt.iter().chain(parts).cloned()))
        });
        let mut ranges = Vec::from_iter(
            (0..).zip(starts).map(|(partition, from)| FieldRange::new(&key, from, partition)),
        );
        ranges[0] = FieldRange::new(&key, Vec::new(), 0);
        Self::of_fields(super::with_ranges(options, ranges.len())?, key, FieldRule::Range(ranges))
    }

    pub(crate) fn of_fields(
        options: PlanOptions,
        key: FieldKey,
        rule: FieldRule,
    ) -> Result<Self, PlanError> {
        let base = Self::without_cells(options)?;
        if let FieldRule::Range(ranges) = &rule {
            let falling = ranges.windows(2).find(|pair| pair[0].order >= pair[1].order);
            if let Some([before, after]) = falling {
                let [before, after] = [before, after].map(|range| excerpt(&key.spell(&range.from)));
                return Err(PlanError::Option(format!(
                    "bounds must rise, and {after} does not come after {before}"
                )));
            }
            let is_whole = ranges.first().is_some_and(|first| first.from.is_empty());
            if !is_whole || ranges.iter().any(|range| range.partition >= base.partitions()) {
                return Err(PlanError::Option(
                    "the ranges must start with no bound, and be on the plan's partitions"
                        .to_owned(),
                ));
            }
        }
        Ok(base.with_assignment(base.resolution, Assignment::Fields(Fields { key, rule })))
    }

    /// The fields of its key, if that is made from any.
    pub fn field_key(&self) -> Option<&FieldKey> {
        self.fields().map(|fields| &fields.key)
    }

    pub(crate) fn fields(&self) -> Option<&Fields> {
        if let Assignment::Fields(fields) = &self.assignment { Some(fields) } else { None }
    }

    pub(crate) fn field_ranges(&self) -> Option<(&FieldKey, &[FieldRange])> {
        let Fields { key, rule: FieldRule::Range(ranges) } = self.fields()? else { return None };
        Some((key, ranges))
    }
}
