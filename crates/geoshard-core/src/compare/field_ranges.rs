//! Learning ranges of a key that is made from fields.

use super::{KeyExtractor, Sampled};
use crate::plan::{FieldRange, FieldRule};
use crate::{FieldKey, Plan, PlanError, PlanOptions, Spread};

/// Ranges are adjusted until the fullest is within this of the mean.
const AIM: f64 = 1.05;

/// A sample's keys, in order.
pub(super) struct Keys<'a> {
    key: &'a FieldKey,
    sorted: Vec<(Vec<u8>, &'a Sampled)>,
    extractor: &'a KeyExtractor,
}

impl<'a> Keys<'a> {
    pub(super) fn of(
        extractor: &'a KeyExtractor,
        key: &'a FieldKey,
        sample: &[&'a Sampled],
    ) -> Self {
        let ordered = |&sampled: &&'a Sampled| {
            Some((key.order(&key.parts(extractor.values(sampled, key)?)), sampled))
        };
        let mut sorted = Vec::from_iter(sample.iter().filter_map(ordered));
        sorted.sort_by(|a, b| a.0.cmp(&b.0));
        Self { key, sorted, extractor }
    }

    fn parts(&self, index: usize) -> Vec<String> {
        let values = self.extractor.values(self.sorted[index].1, self.key).unwrap_or_default();
        self.key.parts(values).into_iter().map(String::from).collect()
    }

    /// The keys at these shares of the way through.
    pub(super) fn at(&self, share: f64) -> Option<String> {
        let index =
            ((self.sorted.len() as f64 * share) as usize).min(self.sorted.len().checked_sub(1)?);
        Some(self.key.spell(&self.parts(index)))
    }

    fn start_of(&self, order: &[u8]) -> usize {
        self.sorted.partition_point(|(own, _)| **own < *order)
    }

    /// The nearest index to `wanted` inside a span where the key changes.
    fn cut_near(&self, wanted: usize, span: &std::ops::Range<usize>) -> Option<usize> {
        let order = &self.sorted.get(wanted)?.0;
        let sides = [self.start_of(order), self.sorted.partition_point(|(own, _)| own <= order)];
        sides
            .into_iter()
            .filter(|&cut| span.start < cut && cut < span.end)
            .min_by_key(|cut| cut.abs_diff(wanted))
    }

    /// With few distinct keys, some partitions get no range.
    pub(super) fn cut(&self, options: PlanOptions, partitions: u32) -> Result<Plan, PlanError> {
        let salts = if let Spread::Salt(salts) = self.key.spread { salts } else { 1 };
        if salts > partitions {
            return Err(PlanError::Option(format!(
                "{salts} salts need as many partitions, and there are {partitions}"
            )));
        }
        // Each salt has partitions of its own, or the newest keys of two could share one.
        let start = |salt: u32| Vec::from_iter((salt > 0).then(|| salt.to_string()));
        let mut ranges = Vec::new();
        for salt in 0..salts {
            let end = if salt + 1 < salts {
                self.start_of(&self.key.order(&start(salt + 1)))
            } else {
                self.sorted.len()
            };
            let (mut span, own) = (
                self.start_of(&self.key.order(&start(salt)))..end,
                salt * partitions / salts..(salt + 1) * partitions / salts,
            );
            ranges.push(FieldRange::new(self.key, start(salt), own.start));
            for partition in own.start + 1..own.end {
                let Some(cut) = self
                    .cut_near(span.start + span.len() / (own.end - partition + 1) as usize, &span)
                else {
                    break;
                };
                ranges.push(FieldRange::new(self.key, self.parts(cut), partition));
                span.start = cut;
            }
        }
        Plan::of_fields(
            PlanOptions { partitions: Some(partitions), ..options },
            self.key.clone(),
            FieldRule::Range(ranges),
        )
    }

    /// Splits the hottest range while there is a partition for it, and merges the coldest pair to free one.
    pub(super) fn adjust(&self, old: &Plan, partitions: u32) -> Result<Plan, PlanError> {
        let mut ranges = old.field_ranges().map(|(_, ranges)| ranges.to_vec()).unwrap_or_default();
        let fair = self.sorted.len() as f64 / f64::from(partitions);
        for _ in 0..4 * (ranges.len() + partitions as usize) {
            let starts = Vec::from_iter(
                ranges.iter().map(|range| self.start_of(&range.order)).chain([self.sorted.len()]),
            );
            let load = |index: usize| starts[index + 1] - starts[index];
            // Each side gets a whole number of fair shares, or only powers of two would come out even.
            let halved = |index: usize| {
                let shares = ((load(index) as f64 / fair).round() as usize).max(2);
                let wanted = starts[index] + load(index) * (shares / 2) / shares;
                Some((index, self.cut_near(wanted, &(starts[index]..starts[index + 1]))?))
            };
            let hottest =
                (0..ranges.len()).filter_map(halved).max_by_key(|(index, _)| load(*index));
            let coldest = (1..ranges.len()).min_by_key(|&index| load(index - 1) + load(index));
            let mut is_free = vec![true; partitions as usize];
            ranges
                .iter()
                .filter(|range| range.partition < partitions)
                .for_each(|range| is_free[range.partition as usize] = false);
            let free = is_free.iter().position(|&is_free| is_free).map(|free| free as u32);
            let gone = ranges.iter().position(|range| range.partition >= partitions);
            let pays = |cold: usize| {
                hottest.is_some_and(|(hot, _)| {
                    load(hot) as f64 > AIM * fair && load(cold - 1) + load(cold) < load(hot)
                })
            };
            match (free, gone, hottest, coldest) {
                (Some(free), Some(gone), ..) => ranges[gone].partition = free,
                (Some(free), _, Some((hot, cut)), _) => {
                    ranges.insert(hot + 1, FieldRange::new(self.key, self.parts(cut), free))
                }
                (None, _, _, Some(cold)) if gone.is_some() || pays(cold) => {
                    ranges[cold - 1].partition =
                        ranges[cold - 1].partition.min(ranges[cold].partition);
                    ranges.remove(cold);
                }
                _ => break,
            }
        }
        Plan::of_fields(old.options(partitions), self.key.clone(), FieldRule::Range(ranges))
    }
}
