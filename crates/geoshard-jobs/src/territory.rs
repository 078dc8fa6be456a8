//! Where a plan's partitions are: their shapes, and which of them a window or a region overlaps.

use std::collections::BTreeSet;
use std::sync::Arc;

pub use geoshard_core::TerritoryOptions;
use geoshard_core::{Borders, Plan, PlanId, Territory, Window};
use serde::{Serialize, Serializer};

use crate::source::Source;
use crate::{InputOptions, JobError, Observer, Result};

/// A plan's territories. It serializes as the FeatureCollection that `docs/borders.md` describes.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Territories {
    /// Which plan.
    pub plan_id: PlanId,
    /// The shapes, and their tolerance.
    pub territory: Territory,
}

/// Where anchors are asked about. Give one of the two.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct OverlapOptions {
    /// A window.
    pub bbox: Option<Window>,
    /// Shapes, in any format.
    pub region: Option<InputOptions>,
}

/// What [`overlap`] found.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Overlap {
    /// The partitions that can hold an anchor there, in order.
    pub partitions: Vec<u32>,
}

/// Draws one shape for each of a plan's partitions.
///
/// # Errors
/// If the plan does not route by place, an option is wrong, or there is too much to draw.
pub fn territories(plan: &Plan, options: &TerritoryOptions) -> Result<Territories> {
    let territory = Borders::new(plan)?.territory(options)?;
    Ok(Territories { plan_id: *plan.id(), territory })
}

/// The partitions that can hold an anchor in a window or a region. None is missed.
///
/// # Errors
/// If the plan does not route by place, or the region cannot be read, has a bad shape or has none.
pub fn overlap(
    plan: &Plan,
    options: &OverlapOptions,
    observer: &Arc<dyn Observer>,
) -> Result<Overlap> {
    let borders = Borders::new(plan)?;
    let partitions = match (options.bbox, &options.region) {
        (Some(window), None) => borders.partitions_in(window),
        (None, Some(region)) => in_region(&borders, &Source::new(region, observer))?,
        _ => return Err(JobError::option("give either `bbox=` or `region=`")),
    };
    Ok(Overlap { partitions })
}

/// A shape that was left out could be the only one in a partition, so any bad record fails.
fn in_region(borders: &Borders, source: &Source) -> Result<Vec<u32>> {
    let (reader, mut all) = (source.open()?, BTreeSet::new());
    let name = reader.name().to_owned();
    source.pass(
        reader,
        None,
        |record, found: &mut Vec<u32>| {
            found.extend(borders.partitions_for(record.geometry()));
            Ok(())
        },
        |found, rejected| {
            all.extend(found);
            rejected.into_iter().next().map_or(Ok(()), |bad| {
                let place = format!("{}: {}", bad.file, bad.place);
                Err(JobError::BadRegion { place, source: bad.rejection })
            })
        },
    )?;
    if all.is_empty() { Err(JobError::EmptyRegion { name }) } else { Ok(all.into_iter().collect()) }
}

/// A GeoJSON MultiPolygon.
#[derive(Serialize)]
#[serde(tag = "type")]
pub(crate) struct MultiPolygon {
    coordinates: Vec<Vec<Vec<[f64; 2]>>>,
}

/// Each partition's, in order. They keep every digit, since rounding could make them invalid.
pub(crate) fn geometries(territory: &Territory) -> impl Iterator<Item = MultiPolygon> {
    territory.shapes().iter().map(|shape| {
        let polygons = shape.iter().map(|polygon| {
            let rings = [polygon.exterior()].into_iter().chain(polygon.interiors());
            rings.map(|ring| ring.coords().map(|at| [at.x, at.y]).collect()).collect()
        });
        MultiPolygon { coordinates: polygons.collect() }
    })
}

impl Serialize for Territories {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        #[serde(tag = "type")]
        struct FeatureCollection {
            plan_id: PlanId,
            tolerance_m: f64,
            features: Vec<Feature>,
        }
        #[derive(Serialize)]
        #[serde(tag = "type")]
        struct Feature {
            properties: Properties,
            geometry: MultiPolygon,
        }
        #[derive(Serialize)]
        struct Properties {
            partition: u32,
        }
        let feature =
            |(partition, geometry)| Feature { properties: Properties { partition }, geometry };
        let features = (0..).zip(geometries(&self.territory)).map(feature).collect();
        let (plan_id, tolerance_m) = (self.plan_id, self.territory.tolerance_m());
        FeatureCollection { plan_id, tolerance_m, features }.serialize(serializer)
    }
}
