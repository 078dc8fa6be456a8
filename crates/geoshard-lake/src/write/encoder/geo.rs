//! The `geo` metadata of a file, and the covering column.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::{ArrayRef, BinaryArray, Float32Array, StructArray};
use arrow_buffer::NullBuffer;
use arrow_schema::{DataType, Field, Fields};
use geoshard_io::{Bounds, GeometryColumn, GeometryType, Wkb};
use serde_json::{Map, Value, json};

use crate::GeoParquet;

pub(super) const SIDES: [&str; 4] = ["xmin", "ymin", "xmax", "ymax"];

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
        let (mut types, mut last_type, spherical) = (BTreeSet::new(), None, column.is_spherical());
        let boxes = Vec::from_iter(geometries.iter().map(|bytes| {
            let wkb = Wkb::parse(bytes?)?;
            if last_type.replace(wkb.geometry_type()) != last_type {
                types.extend(last_type);
            }
            wkb.bounds(spherical)
        }));
        (Self { bounds: boxes.iter().flatten().copied().reduce(Bounds::union), types }, boxes)
    }

    pub(in crate::write) fn add(&mut self, other: &Self) {
        self.bounds = self.bounds.into_iter().chain(other.bounds).reduce(Bounds::union);
        self.types.extend(&other.types);
    }
}

pub(super) fn covering_fields() -> Fields {
    SIDES.iter().map(|side| Field::new(*side, DataType::Float32, false)).collect()
}

/// Rounded outward, so that each box still holds its geometry.
pub(super) fn covering(boxes: &[Option<Bounds>]) -> ArrayRef {
    let down = |value: f64| {
        if f64::from(value as f32) > value { (value as f32).next_down() } else { value as f32 }
    };
    let side = |round: &dyn Fn(&Bounds) -> f32| -> ArrayRef {
        Arc::new(Float32Array::from_iter_values(
            boxes.iter().map(|bounds| bounds.as_ref().map_or(0.0, round)),
        ))
    };
    let sides = vec![
        side(&|b| down(b.xmin)),
        side(&|b| down(b.ymin)),
        side(&|b| 0.0 - down(-b.xmax)),
        side(&|b| 0.0 - down(-b.ymax)),
    ];
    let nulls =
        boxes.contains(&None).then(|| NullBuffer::from_iter(boxes.iter().map(Option::is_some)));
    Arc::new(StructArray::new(covering_fields(), sides, nulls))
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
    members.extend(
        column
            .meaning
            .get("algorithm")
            .or(column.meaning.get("edges"))
            .map(|edges| ("edges".into(), edges.clone())),
    );
    let extension = [
        ("ARROW:extension:name", "geoarrow.wkb".to_owned()),
        ("ARROW:extension:metadata", Value::from(members).to_string()),
    ];
    field.with_metadata(std::collections::HashMap::from(
        extension.map(|(key, value)| (key.to_owned(), value)),
    ))
}
