//! Keys and files as GeoJSON Features.

use geoshard_core::{Cell, Patch};
use geoshard_io::Normalizer;
use geoshard_lake::FileExtent;
use serde_json::{Value, json};

/// A cell is hot with this much of one partition's fair share.
const HOT: f64 = 0.5;
/// Of a lake with more files, the map has the largest.
pub const MOST_FILES: usize = 20_000;

/// To about a centimetre.
fn position(lon: f64, lat: f64) -> [f64; 2] {
    [lon, lat].map(|degrees| (degrees * 1e7).round() / 1e7)
}

fn feature(geometry: &Value, properties: &Value) -> Value {
    json!({"type": "Feature", "geometry": geometry, "properties": properties})
}

fn outline(cell: Cell) -> Option<Value> {
    let mut ring =
        Vec::from_iter(cell.boundary().iter().map(|point| position(point.lon(), point.lat())));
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
    let shape = |Patch { key, partition, share, cell, anchor, .. }: &Patch| {
        let point =
            || json!({"type": "Point", "coordinates": position(anchor.lon(), anchor.lat())});
        let hot = cell.and(*share).is_some_and(|share| share * partitions as f64 >= HOT);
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
