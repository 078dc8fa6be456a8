//! How evenly load lies within each stretch of a stream. Stretches hold equal numbers of records.

use super::{highest_deviate, imbalance, loads};

/// A partition should have this many records in a stretch, so that chance adds about a tenth.
const RECORDS_WANTED: usize = 500;
/// A smaller sample has up to `STRETCHES_WANTED` all the same, while a partition has this many in each.
const FEWEST_RECORDS: usize = 25;
const STRETCHES_WANTED: usize = 24;
const MOST_STRETCHES: usize = 96;

/// How many stretches this many records are divided into.
pub(crate) fn stretch_count(records: usize, partitions: u32) -> usize {
    let each = records / partitions as usize;
    (each / RECORDS_WANTED)
        .clamp((each / FEWEST_RECORDS).clamp(1, STRETCHES_WANTED), MOST_STRETCHES)
}

/// The records on each partition in each stretch.
pub(crate) struct Stretches(Vec<Vec<u64>>);

impl Stretches {
    /// From the partition of each record, in the stream's order.
    pub(crate) fn new(count: u32, partitions: &[u32]) -> Self {
        let stretches = stretch_count(partitions.len(), count);
        let start = |stretch: usize| stretch * partitions.len() / stretches;
        let of =
            |stretch| loads(count, partitions[start(stretch)..start(stretch + 1)].iter().copied());
        Self((0..stretches).map(of).collect())
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    /// The records on each partition in all.
    pub(crate) fn whole(&self) -> Vec<u64> {
        (0..self.0[0].len()).map(|at| self.0.iter().map(|loads| loads[at]).sum()).collect()
    }

    /// The highest imbalance of any stretch.
    pub(crate) fn worst(&self) -> f64 {
        self.0.iter().filter_map(|loads| imbalance(loads)).fold(1.0, f64::max)
    }

    /// Whether a quarter of the partitions have load in most stretches. In an input that is sorted by place, each
    /// has its turn.
    pub(crate) fn have_lasting_load(&self) -> bool {
        let whole = self.whole();
        let is_busy = |loads: &&Vec<u64>, at: usize| 4 * self.len() as u64 * loads[at] > whole[at];
        let lasts = |&at: &usize| {
            4 * self.0.iter().filter(|loads| is_busy(loads, at)).count() > 3 * self.len()
        };
        4 * (0..whole.len()).filter(lasts).count() >= whole.len()
    }

    /// About what `worst` is when each record goes to a random partition.
    pub(crate) fn worst_by_chance(&self) -> f64 {
        let (partitions, records) = (self.0[0].len() as f64, self.0[0].iter().sum::<u64>() as f64);
        let draws = partitions * self.len() as f64;
        (1.0 + highest_deviate(draws) * (partitions / records).sqrt()).min(partitions)
    }

    /// The root mean square of the change in a partition's share from stretch to stretch, as a part of
    /// that share. What chance explains is left out.
    pub(crate) fn swing(&self) -> f64 {
        let (variation, records) = (self.variation(), self.whole().iter().sum::<u64>() as f64);
        match variation.is_significant() {
            true => ((variation.statistic - variation.freedom).max(0.0) / records).sqrt(),
            false => 0.0,
        }
    }

    /// Whether shares change by more than `max_imbalance` allows and chance explains: in a usual stretch,
    /// or in any one.
    pub(crate) fn vary_past(&self, max_imbalance: f64) -> bool {
        let whole = self.whole();
        let usual = imbalance(&whole).unwrap_or(1.0);
        1.0 + self.swing() * highest_deviate(whole.len() as f64) > max_imbalance
            || self.worst() > usual * max_imbalance * self.worst_by_chance()
    }

    /// The chi-square test of whether partitions have the same shares in every stretch.
    fn variation(&self) -> ChiSquare {
        let whole = self.whole();
        let records = whole.iter().sum::<u64>() as f64;
        let mut statistic = 0.0;
        for loads in &self.0 {
            let share = loads.iter().sum::<u64>() as f64 / records;
            for (&load, &all) in loads.iter().zip(&whole).filter(|(_, all)| **all > 0) {
                statistic += (load as f64 - share * all as f64).powi(2) / (share * all as f64);
            }
        }
        let used = whole.iter().filter(|&&all| all > 0).count();
        ChiSquare { statistic, freedom: (used.saturating_sub(1) * (self.len() - 1)) as f64 }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct ChiSquare {
    pub(crate) statistic: f64,
    pub(crate) freedom: f64,
}

impl ChiSquare {
    /// Whether chance gives so much less than once in a thousand times, by Wilson and Hilferty's cube root.
    pub(crate) fn is_significant(self) -> bool {
        const ONE_IN_A_THOUSAND: f64 = 3.09;
        let freedom = self.freedom.max(1.0);
        let variance = 2.0 / (9.0 * freedom);
        ((self.statistic / freedom).cbrt() - 1.0 + variance) / variance.sqrt() > ONE_IN_A_THOUSAND
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_load_that_swings_is_told_from_chance_though_the_whole_is_even() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut stream = |swing: f64| {
            let share =
                |index: u32| 0.5 + if (index / 6000).is_multiple_of(2) { swing } else { -swing };
            let partitions = (0..48_000).map(|index| u32::from(rng.f64() < share(index)));
            Stretches::new(2, &Vec::from_iter(partitions))
        };
        let (steady, swinging) = (stream(0.0), stream(0.1));
        assert!(!steady.vary_past(1.05) && steady.worst() < steady.worst_by_chance());
        assert!(swinging.vary_past(1.05) && !swinging.vary_past(1.3) && swinging.worst() > 1.2);
        assert!((swinging.swing() - 0.2).abs() < 0.01 && steady.swing() == 0.0);
        assert!(imbalance(&swinging.whole()) < Some(1.01));
    }
}
