//! How evenly load lies on partitions, and how much of that chance explains.

/// An even stream is found to have a hot partition in at most this share of tests.
const FALSE_ALARMS: f64 = 0.01;

/// The records on each of `count` partitions, from the partition of each record.
pub(crate) fn loads(count: u32, partitions: impl IntoIterator<Item = u32>) -> Vec<u64> {
    let mut loads = vec![0; count as usize];
    partitions.into_iter().for_each(|partition| loads[partition as usize] += 1);
    loads
}

/// The fullest partition over the mean, or `None` if there is no load.
pub fn imbalance(loads: &[u64]) -> Option<f64> {
    let ratio = expected_imbalance(&Vec::from_iter(loads.iter().map(|&load| load as f64)));
    ratio.is_finite().then_some(ratio)
}

/// As [`imbalance`], where salts share a cell's records out in fractions. It is NaN with no load.
pub(crate) fn expected_imbalance(loads: &[f64]) -> f64 {
    loads.iter().copied().fold(0.0, f64::max) * loads.len() as f64 / loads.iter().sum::<f64>()
}

/// About the [`imbalance`] that this many records have when each goes to a random partition.
pub fn chance_imbalance(records: u64, partitions: u32) -> f64 {
    (1.0 + chance_excess(records, partitions)).min(partitions.into())
}

/// How far chance alone puts the fullest partition above the mean, as a share of the mean.
pub(crate) fn chance_excess(records: u64, partitions: u32) -> f64 {
    let partitions = f64::from(partitions);
    (2.0 * partitions.ln() * partitions / records as f64).sqrt()
}

/// About the highest of so many normal deviates.
pub(crate) fn highest_deviate(count: f64) -> f64 {
    (2.0 * count.ln()).sqrt()
}

/// Whether a partition with `load` of all `records` is over `max_imbalance` by more than chance explains.
///
/// Chance passes [`chance_imbalance`] about one time in ten, and more often with few records. So this
/// takes Chernoff's bound on any partition that is within the limit drawing so many.
pub fn is_hot(load: u64, records: u64, partitions: u32, max_imbalance: f64) -> bool {
    let partitions = f64::from(partitions);
    let (share, allowed) = (load as f64 / records as f64, max_imbalance / partitions);
    let term = |observed: f64, expected: f64| {
        if observed > 0.0 { observed * (observed / expected).ln() } else { 0.0 }
    };
    let divergence = term(share, allowed) + term(1.0 - share, 1.0 - allowed);
    share > allowed && records as f64 * divergence > (partitions / FALSE_ALARMS).ln()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn imbalance_counts_idle_partitions_and_needs_some_load() {
        assert_eq!(imbalance(&loads(4, [0, 0, 0, 2])), Some(3.0));
        assert_eq!(expected_imbalance(&[1.5, 0.0, 0.5, 0.0]), 3.0);
        assert_eq!([imbalance(&[0, 0]), imbalance(&[])], [None, None]);
    }

    #[test]
    fn chance_is_seldom_called_skew_and_never_within_its_usual_excess() {
        let mut rng = fastrand::Rng::with_seed(1);
        for (events, partitions) in [(1, 64), (3, 12), (20, 4), (100, 64), (1000, 12), (20_000, 12)]
        {
            let mut alarms = 0;
            for _ in 0..400 {
                let mut loads = vec![0; partitions as usize];
                (0..events).for_each(|_| loads[rng.usize(..partitions as usize)] += 1);
                alarms +=
                    u32::from(loads.iter().any(|&load| is_hot(load, events, partitions, 1.0)));
            }
            assert!(alarms <= 6, "{events} on {partitions}: {alarms}");
            let usual = chance_imbalance(events, partitions) / f64::from(partitions);
            assert!(!is_hot((usual * events as f64) as u64, events, partitions, 1.0));
        }
    }

    #[test]
    fn real_skew_is_found_once_there_are_enough_events() {
        assert!(!is_hot(12, 100, 12, 1.1));
        assert!(is_hot(1200, 10_000, 12, 1.1));
        assert!(is_hot(10, 10, 12, 1.1));
        assert!(
            !is_hot(0, 0, 12, 1.1)
                && !is_hot(10, 10, 1, 1.1)
                && !is_hot(88_000, 1_000_000, 12, 1.1)
        );
    }
}
