//! The `geo` metadata of a file, and the covering column.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, BinaryArray, Float32Array, StructArray};
use arrow_buffer::NullBuffer;
use arrow_schema::{DataType, Field, Fields};
use geoshard_io::{Bounds, GeometryColumn, GeometryType, TableSchema, Wkb};
use serde_json::{Map, Value, json};

use crate::GeoParquet;
use crate::manifest::Layout;
use crate::write::wkb_point::point_bounds;

pub(crate) const SIDES: [&str; 4] = ["xmin", "ymin", "xmax", "ymax"];

/// What one geometry column holds, in a row group or a file.
#[derive(Clone, Default)]
pub(in crate::write) struct Extent {
    pub(in crate::write) bounds: Option<Bounds>,
    types: BTreeSet<GeometryType>,
}

impl Extent {
    /// Also gives each row's box.
    pub(super) fn of(
        geometries: &BinaryArray,
        column: &GeometryColumn,
    ) -> (Self, Vec<Option<Bounds>>) {
        let (mut types, mut last_type, edges) = (BTreeSet::new(), None, column.edges());
        let (mut boxes, mut has_points) = (vec![None; geometries.len()], false);
        for (bytes, own) in geometries.iter().zip(&mut boxes) {
            let Some(bytes) = bytes else { continue };
            // The first point is parsed, so that its type is noted.
            if let Some(bounds) = point_bounds(bytes)
                && std::mem::replace(&mut has_points, true)
            {
                *own = Some(bounds);
            } else if let Some(wkb) = Wkb::parse(bytes) {
                if last_type.replace(wkb.geometry_type()) != last_type {
                    types.extend(last_type);
                }
                *own = edges.bounds(&wkb);
            }
        }
        (Self { bounds: boxes.iter().flatten().copied().reduce(Bounds::union), types }, boxes)
    }

    pub(in crate::write) fn add(&mut self, other: &Self) {
        self.bounds = self.bounds.into_iter().chain(other.bounds).reduce(Bounds::union);
        self.types.extend(&other.types);
    }
}

pub(in crate::write) fn covering_field(layout: &Layout) -> Field {
    Field::new(&layout.keys.bbox, DataType::Struct(covering_fields()), true)
}

/// The metadata that holds for all of a lake's files.
pub(crate) fn of_table(schema: &TableSchema, layout: &Layout) -> String {
    let unknown = vec![Extent::default(); schema.geometries.len()];
    metadata(&schema.geometries, &unknown, &layout.keys.bbox, layout.settings.geoparquet)
}

fn covering_fields() -> Fields {
    SIDES.iter().map(|side| Field::new(*side, DataType::Float32, false)).collect()
}

/// Rounded outward, so that each box still holds its geometry.
pub(super) fn covering(boxes: &[Option<Bounds>]) -> ArrayRef {
    let [mut xmin, mut ymin, mut xmax, mut ymax] = SIDES.map(|_| vec![0.0; boxes.len()]);
    for (row, bounds) in boxes.iter().enumerate() {
        let Some(bounds) = bounds else { continue };
        (xmin[row], ymin[row]) = (round_down(bounds.xmin), round_down(bounds.ymin));
        (xmax[row], ymax[row]) = (0.0 - round_down(-bounds.xmax), 0.0 - round_down(-bounds.ymax));
    }
    let sides =
        [xmin, ymin, xmax, ymax].map(|side| Arc::new(Float32Array::from(side)) as ArrayRef).into();
    let nulls =
        boxes.contains(&None).then(|| NullBuffer::from_iter(boxes.iter().map(Option::is_some)));
    Arc::new(StructArray::new(covering_fields(), sides, nulls))
}

/// Half of all values need the step down, so a branch would be mispredicted half the time.
fn round_down(value: f64) -> f32 {
    let nearest = value as f32;
    // The bits of a float count up with its magnitude, so the step is -1 if it is positive and 1 if not.
    let step = !(nearest.to_bits().cast_signed() >> 31) | 1;
    f32::from_bits(
        nearest.to_bits().wrapping_add_signed(step * i32::from(f64::from(nearest) > value)),
    )
}

/// The first column is the primary one, and has the covering.
pub(super) fn metadata(
    columns: &[GeometryColumn],
    extents: &[Extent],
    covering: &str,
    version: GeoParquet,
) -> String {
    let mut entries = Map::new();
    for (column, extent) in columns.iter().zip(extents) {
        // 1.1 has no name for a type with a measure, and an empty list says that they are not known.
        let nameable = version == GeoParquet::V2_0 || !extent.types.iter().any(|kind| kind.has_m());
        let types: Vec<String> =
            extent.types.iter().filter(|_| nameable).map(ToString::to_string).collect();
        let mut entry = column.meaning.clone();
        if column.is_spherical() {
            // 2.0 names the algorithm under `edges`. 1.1 allows only `spherical` there, but any further member.
            let (edges, algorithm) = match (version, column.edges_name()) {
                (GeoParquet::V2_0, name) | (_, name @ "spherical") => (name, None),
                (_, name) => ("spherical", Some(name)),
            };
            entry.remove("algorithm");
            entry.insert("edges".into(), edges.into());
            entry.extend(algorithm.map(|name| ("algorithm".into(), name.into())));
        }
        entry.extend([("encoding".into(), "WKB".into()), ("geometry_types".into(), types.into())]);
        entry.extend(extent.bounds.map(|bounds| ("bbox".into(), json!(bounds))));
        if entries.is_empty() {
            entry.insert("covering".into(), json!({ "bbox": Map::from_iter(SIDES.map(|side| (side.into(), json!([covering, side])))) }));
        }
        entries.insert(column.name.clone(), entry.into());
    }
    let version = if version == GeoParquet::V2_0 { "2.0.0" } else { "1.1.0" };
    json!({ "version": version, "primary_column": columns[0].name, "columns": entries }).to_string()
}

/// The Arrow extension from which the Parquet writer makes its own geometry type.
pub(super) fn as_native(field: Field, column: &GeometryColumn) -> Field {
    let mut members = Map::from_iter([(
        "crs".into(),
        column.meaning.get("crs").cloned().unwrap_or("OGC:CRS84".into()),
    )]);
    members.extend(column.is_spherical().then(|| ("edges".into(), column.edges_name().into())));
    let extension = [
        ("ARROW:extension:name", "geoarrow.wkb".to_owned()),
        ("ARROW:extension:metadata", Value::from(members).to_string()),
    ];
    field.with_metadata(std::collections::HashMap::from(
        extension.map(|(key, value)| (key.to_owned(), value)),
    ))
}

#[cfg(test)]
mod tests {
    #[test]
    fn rounding_down_equals_a_step_to_the_next_float() {
        let mut rng = fastrand::Rng::with_seed(1);
        let edges = [0.0, 1e-300, 1e-45, 1.0, 180.0, f32::MAX.into(), 1e300];
        let random = (0..10_000).map(|_| rng.f64() * 10f64.powi(rng.i32(-50..50)));
        for value in edges.into_iter().chain(random).flat_map(|value| [value, -value]) {
            let nearest = value as f32;
            let plain = if f64::from(nearest) > value { nearest.next_down() } else { nearest };
            assert_eq!(super::round_down(value).to_bits(), plain.to_bits(), "{value}");
        }
    }
}
