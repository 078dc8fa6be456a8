//! A geometry in a cell of text: WKT, hexadecimal WKB, or GeoJSON.

use geoshard_core::limits::MAX_DEPTH;
use wkt::Wkt;
use wkt::types::{Coord, Dimension, LineString, Point, Polygon};

use super::writing::{srid, write_count, write_numbers};
use super::{GeometryType, from_geojson};

/// Appends it as WKB, and gives the SRID that it names. `None` if the text is none of these.
pub(crate) fn write(text: &str, out: &mut Vec<u8>) -> Option<Option<u32>> {
    let hex = text.strip_prefix("\\x").or(text.strip_prefix("0x")).unwrap_or(text);
    if hex.starts_with('0') {
        let (start, (pairs, odd)) = (out.len(), hex.as_bytes().as_chunks::<2>());
        for pair in pairs {
            let [high, low] = pair.map(|digit| char::from(digit).to_digit(16));
            out.push((high? << 4 | low?) as u8);
        }
        return odd.is_empty().then(|| srid(&out[start..]));
    }
    if text.starts_with('{') {
        let geometry: serde_json::Value = serde_json::from_str(text).ok()?;
        // Open data portals put a whole Feature in the cell.
        let inner = if geometry["type"] == "Feature" { &geometry["geometry"] } else { &geometry };
        return from_geojson::write(inner, out)
            .filter(|()| geometry["crs"].is_null() && inner["crs"].is_null())
            .map(|()| None);
    }
    let (srid, text) = match text.split_once(';') {
        Some((head, rest)) => {
            (Some(head.to_ascii_uppercase().strip_prefix("SRID=")?.trim().parse().ok()?), rest)
        }
        None => (None, text),
    };
    write_wkt(&with_one_whole_bracket(text)?.parse().ok()?, out);
    Some(srid.filter(|&srid| srid != 0))
}

/// The parser recurses without a limit, and stops at the first geometry's end.
fn with_one_whole_bracket(text: &str) -> Option<&str> {
    let mut depth = 0usize;
    for (at, byte) in text.bytes().enumerate() {
        depth = (depth + usize::from(byte == b'(')).checked_sub(usize::from(byte == b')'))?;
        if depth > MAX_DEPTH || (depth == 0 && byte == b')' && at + 1 < text.len()) {
            return None;
        }
    }
    Some(text)
}

fn write_wkt(geometry: &Wkt, out: &mut Vec<u8>) {
    let dimension = geometry.dimension();
    let (z, m) = (
        matches!(dimension, Dimension::XYZ | Dimension::XYZM),
        matches!(dimension, Dimension::XYM | Dimension::XYZM),
    );
    let open = |code, count, out: &mut Vec<u8>| GeometryType::new(code, z, m).open(count, out);
    let position = |at: Option<&Coord>, out: &mut Vec<u8>| {
        let numbers =
            [at.map(|at| at.x), at.map(|at| at.y), at.and_then(|at| at.z), at.and_then(|at| at.m)];
        let kept = numbers.into_iter().zip([true, true, z, m]).filter(|(_, is_kept)| *is_kept);
        write_numbers(kept.map(|(number, _)| number.unwrap_or(f64::NAN)), out);
    };
    let point = |point: &Point, out: &mut Vec<u8>| {
        open(1, 1, out);
        position(point.coord(), out);
    };
    let line = |line: &LineString, out: &mut Vec<u8>| {
        open(2, line.coords().len(), out);
        line.coords().iter().for_each(|at| position(Some(at), out));
    };
    let polygon = |polygon: &Polygon, out: &mut Vec<u8>| {
        open(3, polygon.rings().len(), out);
        for ring in polygon.rings() {
            write_count(ring.coords().len(), out);
            ring.coords().iter().for_each(|at| position(Some(at), out));
        }
    };
    match geometry {
        Wkt::Point(one) => point(one, out),
        Wkt::LineString(one) => line(one, out),
        Wkt::Polygon(one) => polygon(one, out),
        Wkt::MultiPoint(all) => {
            open(4, all.points().len(), out);
            all.points().iter().for_each(|one| point(one, out));
        }
        Wkt::MultiLineString(all) => {
            open(5, all.line_strings().len(), out);
            all.line_strings().iter().for_each(|one| line(one, out));
        }
        Wkt::MultiPolygon(all) => {
            open(6, all.polygons().len(), out);
            all.polygons().iter().for_each(|one| polygon(one, out));
        }
        Wkt::GeometryCollection(all) => {
            open(7, all.geometries().len(), out);
            all.geometries().iter().for_each(|one| write_wkt(one, out));
        }
    }
}
