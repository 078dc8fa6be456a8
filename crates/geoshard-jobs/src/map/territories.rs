//! A plan's territories round its sample, as GeoJSON Features.

use geoshard_core::{Borders, Patch, Plan, TerritoryOptions, Window};
use serde_json::{Value, json};

use super::shapes;
use crate::territory::geometries;

/// A hash with more cells in the window is a blur, and is shown by the cells of sampled records.
const MOST_CELLS: usize = 4000;
/// The tolerance is the window's longer side over this, which is about a pixel when the map opens.
const STEPS_ACROSS: f64 = 1200.0;
const METRES_A_DEGREE: f64 = 111_195.0;

/// One shape for each partition, and then the hot keys. A plan that has no territories to draw has the
/// keys of its sample.
pub fn of(plan: Option<&Plan>, patches: &[Patch], loads: &[u64]) -> Vec<Value> {
    let keys = shapes::of_keys(patches, loads.len());
    let drawn = plan.and_then(|plan| Borders::new(plan).ok()?.territory(&round(patches)?).ok());
    let Some(territory) = drawn else { return keys };
    let total = loads.iter().sum::<u64>().max(1) as f64;
    let feature = |(partition, (geometry, &load)): (usize, (_, &u64))| {
        let share = (load as f64 / total * 1e7).round() / 1e7;
        let properties = json!({"key": null, "partition": partition, "share": share, "hot": false});
        shapes::feature(&json!(geometry), &properties)
    };
    let hot = keys.into_iter().filter(|key| key["properties"]["hot"] == true);
    geometries(&territory).zip(loads).enumerate().map(feature).chain(hot).collect()
}

/// The window that holds the sample, with a margin. It leaves out the widest stretch of longitude that is empty.
fn round(patches: &[Patch]) -> Option<TerritoryOptions> {
    let sorted = |side: fn(&Patch) -> f64| {
        let mut all = Vec::from_iter(patches.iter().map(side));
        all.sort_by(f64::total_cmp);
        all
    };
    let (lons, lats) = (sorted(|own| own.anchor.lon()), sorted(|own| own.anchor.lat()));
    let gaps = lons.windows(2).map(|pair| (pair[1] - pair[0], pair[1]));
    let round_the_back = (lons.first()? + 360.0 - lons.last()?, lons[0]);
    let (gap, west) = gaps.chain([round_the_back]).max_by(|a, b| a.0.total_cmp(&b.0))?;
    let (south, north) = (*lats.first()?, *lats.last()?);
    let margin = (0.1 * (360.0 - gap).max(north - south)).max(0.001);
    let (south, north) = ((south - margin).max(-90.0), (north + margin).min(90.0));
    let (west, width) = match gap - 2.0 * margin {
        left_out if left_out < 60.0 => (-180.0, 360.0),
        left_out => ((west - margin + 540.0) % 360.0 - 180.0, 360.0 - left_out),
    };
    let east = if west + width > 180.0 { west + width - 360.0 } else { west + width };
    let widest = 0f64.clamp(south, north).to_radians().cos();
    Some(crate::options!(TerritoryOptions {
        clip: Some(Window::new(west, south, east, north).ok()?),
        tolerance_m: Some((width * widest).max(north - south) * METRES_A_DEGREE / STEPS_ACROSS),
        max_cells: Some(MOST_CELLS),
    }))
}
