//! Keys and files as GeoJSON Features.

use geoshard_core::{Cell, Patch};
use geoshard_io::Normalizer;
use geoshard_lake::FileExtent;
use serde_json::{Value, json};

/// A key is hot with this much of one partition's fair share.
const HOT: f64 = 0.5;
/// Of a lake with more files, the map has the largest.
pub const MOST_FILES: usize = 20_000;

/// To about a centimetre.
fn position(lon: f64, lat: f64) -> [f64; 2] {
    [lon, lat].map(|degrees| (degrees * 1e7).round() / 1e7)
}

pub fn feature(geometry: &Value, properties: &Value) -> Value {
    json!({"type": "Feature", "geometry": geometry, "properties": properties})
}

/// A corner on a pole has any longitude, and one on the antimeridian either sign. Both follow the rest.
fn flattened(corners: &[[f64; 2]]) -> Vec<[f64; 2]> {
    let is_pole = |corner: &[f64; 2]| corner[1].abs() == 90.0;
    let mut ring = Vec::new();
    for (index, corner) in corners.iter().enumerate() {
        let beside = [corners.len() - 1, 1].map(|step| corners[(index + step) % corners.len()]);
        match is_pole(corner) && !beside.iter().any(is_pole) {
            true => ring.extend(beside.map(|[lon, _]| [lon, corner[1]])),
            false => ring.push(*corner),
        }
    }
    let inner = Vec::from_iter(ring.iter().map(|[lon, _]| *lon).filter(|lon| lon.abs() < 180.0));
    let side = [-1.0, 1.0].into_iter().find(|side| inner.iter().all(|lon| lon * side > 0.0));
    if let Some(side) = side.filter(|_| !inner.is_empty()) {
        ring.iter_mut()
            .filter(|[lon, _]| lon.abs() == 180.0)
            .for_each(|[lon, _]| *lon = 180.0 * side);
    }
    ring
}

fn outline(cell: Cell) -> Option<Value> {
    let corners = cell.boundary().into_iter().map(|point| position(point.lon(), point.lat()));
    let mut ring = flattened(&Vec::from_iter(corners));
    ring.push(*ring.first()?);
    let polygon = json!({"type": "Polygon", "coordinates": [ring]});
    if ring.windows(2).all(|edge| (edge[0][0] - edge[1][0]).abs() <= 180.0) {
        return Some(polygon);
    }
    let (mut cutter, mut line) = (Normalizer::default(), Vec::new());
    (cutter.split_antimeridian, cutter.repair) = (true, true);
    cutter.write_line(polygon.to_string().as_bytes(), &mut line).ok()?;
    serde_json::from_slice(&line).ok()
}

pub fn of_keys(patches: &[Patch], partitions: usize) -> Vec<Value> {
    let mut ringed = std::collections::HashSet::new();
    let shape = |Patch { key, partition, share, cell, anchor, .. }: &Patch| {
        let point =
            || json!({"type": "Point", "coordinates": position(anchor.lon(), anchor.lat())});
        // A key that is no cell has many points, and one ring is enough.
        let hot = share.is_some_and(|share| share * partitions as f64 >= HOT)
            && ringed.insert(key.clone());
        let share = share.map(|share| (share * 1e7).round() / 1e7);
        feature(
            &cell.and_then(outline).unwrap_or_else(point),
            &json!({"key": key, "partition": partition, "share": share, "hot": hot}),
        )
    };
    patches.iter().map(shape).collect()
}

pub fn of_files(files: &[FileExtent]) -> Vec<Value> {
    let shape = |FileExtent { name, partition, rows, bytes, bounds, .. }: &FileExtent| {
        let (west, south, east, north) = (bounds.xmin, bounds.ymin, bounds.xmax, bounds.ymax);
        let rings = |west: f64, east: f64| {
            [[[west, south], [east, south], [east, north], [west, north], [west, south]]]
        };
        let geometry = match west {
            // A lake in another CRS has no place on this map.
            _ if west.abs().max(east.abs()) > 180.001 || south.abs().max(north.abs()) > 90.001 => {
                return None;
            }
            _ if west > east => {
                json!({"type": "MultiPolygon", "coordinates": [rings(west, 180.0), rings(-180.0, east)]})
            }
            _ if west == east && south == north => {
                json!({"type": "Point", "coordinates": [west, south]})
            }
            _ if west == east || south == north => {
                json!({"type": "LineString", "coordinates": [[west, south], [east, north]]})
            }
            _ => json!({"type": "Polygon", "coordinates": rings(west, east)}),
        };
        Some(feature(
            &geometry,
            &json!({"file": name, "partition": partition, "rows": rows, "bytes": bytes}),
        ))
    };
    let mut files = Vec::from_iter(files);
    files.sort_by_key(|file| std::cmp::Reverse(file.bytes));
    files.into_iter().filter_map(shape).take(MOST_FILES).collect()
}
