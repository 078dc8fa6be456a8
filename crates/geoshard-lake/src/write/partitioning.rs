//! Which partitioning a write uses: the lake's own, or the one that it is given.

use std::fmt::Display;
use std::sync::Arc;

use arrow_schema::Fields;
use geoshard_core::{Grid, Plan, PlanOptions};
use geoshard_io::Location;

use super::{Partitioning, WriteOptions};
use crate::column::Column;
use crate::error::Result;
use crate::manifest::{By, Layout, Settings};
use crate::{LakeError, PartitionKey};

/// Each is a level of directories, and paths have a limit on their length.
const MAX_KEYS: usize = 8;

/// Each key as it applies to a table, with its column there.
pub(super) fn resolve(
    keys: &[PartitionKey],
    columns: &Fields,
) -> Result<Vec<(PartitionKey, Column)>> {
    if !(1..=MAX_KEYS).contains(&keys.len()) {
        return Err(LakeError::Option(format!("`by=` takes from 1 to {MAX_KEYS} keys")));
    }
    let mut resolved: Vec<(PartitionKey, Column)> = Vec::new();
    for key in keys {
        let (key, column) = key.resolve(columns).map_err(LakeError::Option)?;
        key.check_type(&column.data_type).map_err(LakeError::Option)?;
        if resolved.iter().any(|(earlier, _)| earlier.is_like(&key)) {
            return Err(LakeError::Option(format!("`by=` has {key} twice")));
        }
        resolved.push((key, column));
    }
    Ok(resolved)
}

/// The form in which boundaries are stored.
pub(super) fn areas_plan(partitioning: &Partitioning) -> Option<Plan> {
    let Partitioning::Areas(areas) = partitioning else { return None };
    Plan::by_area(PlanOptions::default(), areas.clone()).ok()
}

pub(super) fn of_lake(layout: &Layout, lake: &Location) -> Result<(Partitioning, Grid)> {
    stored(layout, lake, || {
        Ok(lake.join(&layout.areas_file()).read()?.and_then(|bytes| String::from_utf8(bytes).ok()))
    })
}

pub(super) fn of_options(
    options: &WriteOptions,
    settings: Settings,
) -> Result<(Partitioning, Grid)> {
    let partitioning = options.partitioning.clone().unwrap_or(Partitioning::AdaptiveCells);
    if !settings.cluster && partitioning.is_by_cell() {
        return Err(LakeError::Option(
            "only a lake that is partitioned by a column or by areas can be left unclustered"
                .into(),
        ));
    }
    // S2's order is a continuous curve, so its ranges are the most compact.
    let usual =
        if matches!(partitioning, Partitioning::FixedCells(_)) { Grid::H3 } else { Grid::S2 };
    Ok((partitioning, options.grid.unwrap_or(usual)))
}

/// `areas` gives the text of the boundaries, if there is any.
pub(super) fn stored(
    layout: &Layout,
    lake: &dyn Display,
    areas: impl FnOnce() -> Result<Option<String>>,
) -> Result<(Partitioning, Grid)> {
    let damaged =
        |reason: &dyn Display| LakeError::Refused(format!("cannot write to {lake}: {reason}"));
    let partitioning = match &layout.partitioning {
        By::Columns { keys } => Partitioning::Keys(keys.clone()),
        By::FixedCell { resolution } => Partitioning::FixedCells(*resolution),
        By::AdaptiveCell => Partitioning::AdaptiveCells,
        By::Area { areas: id, .. } => {
            let text = areas()?.unwrap_or_default();
            let plan = Plan::from_json(&text).ok().filter(|plan| plan.id().as_str() == id);
            let areas = plan.as_ref().and_then(Plan::areas).ok_or_else(|| {
                damaged(&format!("its {} is missing or changed", layout.areas_file()))
            })?;
            Partitioning::Areas(Arc::clone(areas))
        }
    };
    Ok((partitioning, layout.grid.parse().map_err(|error| damaged(&error))?))
}
