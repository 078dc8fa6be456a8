//! Telling skew from chance, and a hot cell from a slow consumer.

use super::{BusyCell, PartitionState, PartitionView, View, Warning, WarningKind};

/// An even stream is called skewed in at most this share of looks.
const FALSE_ALARMS: f64 = 0.01;
const MOST_NAMED: usize = 8;

pub(super) fn imbalance(loads: &[u64]) -> Option<f64> {
    let (fullest, all) = (loads.iter().max()?, loads.iter().sum::<u64>());
    (all > 0).then(|| (fullest * loads.len() as u64) as f64 / all as f64)
}

pub(super) fn chance_imbalance(events: u64, partitions: usize) -> Option<f64> {
    let count = partitions as f64;
    (events > 0).then(|| (1.0 + (2.0 * count * count.ln() / events as f64).sqrt()).min(count))
}

/// Chance reaches its usual excess about one time in ten, and more often with few events. So this
/// takes Chernoff's bound on any partition that is within the limit drawing so many.
pub(super) fn is_hot(load: u64, events: u64, partitions: usize, max_imbalance: f64) -> bool {
    let (share, allowed) = (load as f64 / events as f64, max_imbalance / partitions as f64);
    let term =
        |seen: f64, expected: f64| if seen > 0.0 { seen * (seen / expected).ln() } else { 0.0 };
    let surprise = events as f64 * (term(share, allowed) + term(1.0 - share, 1.0 - allowed));
    share > allowed && surprise > (partitions as f64 / FALSE_ALARMS).ln()
}

pub(super) fn warnings(view: &View, is_group_unknown: bool) -> Vec<Warning> {
    let mut hot = Vec::from_iter(view.partitions.iter().filter(|partition| partition.hot));
    hot.sort_by_key(|partition| std::cmp::Reverse(partition.events));
    let mut warnings = Vec::from_iter(hot.iter().take(MOST_NAMED).map(|hot| of_heat(view, hot)));
    let group = view.group.as_deref().unwrap_or_default();
    let mut warn =
        |kind, wanted: &dyn Fn(&PartitionView) -> bool, message: &dyn Fn(String) -> String| {
            let found = view.partitions.iter().filter(|partition| wanted(partition));
            let partitions = Vec::from_iter(found.map(|partition| partition.partition));
            if !partitions.is_empty() {
                warnings.push(Warning { kind, message: message(named(&partitions)), partitions });
            }
        };
    if is_group_unknown {
        warn(WarningKind::UnknownGroup, &|_| true, &|_| {
            format!(
                "Group {group:?} has no place in this topic, so all of it counts as lag. Check the name, or start a consumer."
            )
        });
        return warnings;
    }
    warn(WarningKind::Stalled, &|one| one.state == PartitionState::Stalled, &|names| {
        format!(
            "Group {group:?} has stalled on {names}: messages wait, and it commits none. Check that its consumers run."
        )
    });
    warn(
        WarningKind::SlowConsumer,
        &|one| one.state == PartitionState::Behind && !one.hot,
        &|names| {
            format!(
                "Group {group:?} is behind on {names}, where the load is ordinary. Its consumers are slow or too few, and a new plan would not help."
            )
        },
    );
    warnings
}

fn of_heat(view: &View, hot: &PartitionView) -> Warning {
    let count = view.partitions.len() as f64;
    let share = hot.events as f64 / view.events as f64;
    let own = Vec::from_iter(view.hottest.iter().filter(|cell| cell.partition == hot.partition));
    let is_local = own.iter().map(|cell| cell.share).sum::<f64>() >= (share - 1.0 / count) / 2.0;
    let (kind, cause) = match own.first().filter(|_| is_local) {
        Some(cell) => (
            WarningKind::HotCell,
            format!("{} has {:.1}% of all events", place(cell), 100.0 * cell.share),
        ),
        None => (WarningKind::Skew, "it comes from many cells".to_owned()),
    };
    let lag = match hot.state {
        PartitionState::Behind => " The group is behind there, and more consumers would not help.",
        _ => "",
    };
    let message = format!(
        "Partition {} has {:.2} times the mean load, where chance gives {:.2}: {cause}.{lag} Learn a new plan, and migrate.",
        hot.partition,
        share * count,
        view.chance_imbalance.unwrap_or(1.0),
    );
    Warning { kind, partitions: vec![hot.partition], message }
}

fn place(cell: &BusyCell) -> String {
    match cell.lon.zip(cell.lat) {
        Some((lon, lat)) => format!("cell {} near {lon:.4}, {lat:.4}", cell.key.escape_debug()),
        None => format!("key {:?}", cell.key),
    }
}

fn named(partitions: &[u32]) -> String {
    let first = Vec::from_iter(partitions.iter().take(MOST_NAMED).map(u32::to_string)).join(", ");
    match partitions.len() {
        1 => format!("partition {first}"),
        count if count <= MOST_NAMED => format!("partitions {first}"),
        count => format!("partitions {first} and {} more", count - MOST_NAMED),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chance_is_seldom_called_skew_and_never_within_its_usual_excess() {
        let mut rng = fastrand::Rng::with_seed(1);
        for (events, partitions) in [(1, 64), (3, 12), (20, 4), (100, 64), (1000, 12), (20_000, 12)]
        {
            let mut alarms = 0;
            for _ in 0..400 {
                let mut loads = vec![0; partitions];
                (0..events).for_each(|_| loads[rng.usize(..partitions)] += 1);
                alarms +=
                    u32::from(loads.iter().any(|&load| is_hot(load, events, partitions, 1.0)));
            }
            assert!(alarms <= 6, "{events} on {partitions}: {alarms}");
            let usual = chance_imbalance(events, partitions).unwrap() / partitions as f64;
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
