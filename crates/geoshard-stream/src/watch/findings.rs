//! The warnings of a view, which tell a hot cell from wider skew and from a slow consumer.

use super::{BusyCell, PartitionState, PartitionView, View, Warning, WarningKind};

const MOST_NAMED: usize = 8;

pub(super) fn warnings(view: &View, is_group_unknown: bool) -> Vec<Warning> {
    let mut hot = Vec::from_iter(view.partitions.iter().filter(|partition| partition.hot));
    hot.sort_by_key(|partition| std::cmp::Reverse(partition.events));
    let mut warnings =
        Vec::from_iter(hot.iter().take(MOST_NAMED).map(|hot| hot_partition_warning(view, hot)));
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
                "Group {group:?} has no committed offset in this topic, so all of it counts as lag. Check the name, or start a consumer."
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

fn hot_partition_warning(view: &View, hot: &PartitionView) -> Warning {
    let count = view.partitions.len() as f64;
    let share = hot.events as f64 / view.events as f64;
    let own = Vec::from_iter(view.hottest.iter().filter(|cell| cell.partition == hot.partition));
    let is_local = own.iter().map(|cell| cell.share).sum::<f64>() >= (share - 1.0 / count) / 2.0;
    let (kind, cause) = match own.first().filter(|_| is_local) {
        Some(cell) => (
            WarningKind::HotCell,
            format!("{} has {:.1}% of all events", describe(cell), 100.0 * cell.share),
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

fn describe(cell: &BusyCell) -> String {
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
