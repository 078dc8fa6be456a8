use serde_json::Value;

use super::{GeometryType, TYPES};

/// Appends a GeoJSON geometry as it is, valid or not. `None` if it does not have its type's structure.
pub(crate) fn write(geometry: &Value, out: &mut Vec<u8>) -> Option<()> {
    let dimensions = dimensions(geometry);
    write_as(geometry, dimensions > 2, dimensions > 3, out)
}

/// WKB gives every position as many numbers as the longest has.
fn dimensions(value: &Value) -> usize {
    match value {
        Value::Object(_) => dimensions(&value["coordinates"]).max(dimensions(&value["geometries"])),
        Value::Array(items) if items.first().is_some_and(Value::is_number) => items.len(),
        Value::Array(items) => items.iter().map(dimensions).max().unwrap_or(0),
        _ => 0,
    }
}

fn write_as(geometry: &Value, z: bool, m: bool, out: &mut Vec<u8>) -> Option<()> {
    let code = TYPES.iter().position(|name| geometry["type"] == *name)? as u8 + 1;
    let kind = GeometryType { code, z, m };
    if code < 7 {
        return write_coordinates(kind, &geometry["coordinates"], out);
    }
    kind.write_header(out);
    write_list(&geometry["geometries"], out, |member, out| write_as(member, z, m, out))
}

fn write_coordinates(kind: GeometryType, coordinates: &Value, out: &mut Vec<u8>) -> Option<()> {
    let position = |position: &Value, out: &mut Vec<u8>| {
        let numbers = position.as_array().filter(|numbers| {
            numbers.len() <= 4 && (numbers.len() >= 2 || numbers.is_empty() && kind.code == 1)
        })?;
        for axis in 0..kind.dimensions() {
            out.extend(numbers.get(axis).map_or(Some(f64::NAN), Value::as_f64)?.to_le_bytes());
        }
        Some(())
    };
    kind.write_header(out);
    match kind.code {
        1 => position(coordinates, out),
        2 => write_list(coordinates, out, position),
        3 => write_list(coordinates, out, |ring, out| write_list(ring, out, position)),
        multi => write_list(coordinates, out, |member, out| {
            write_coordinates(GeometryType { code: multi - 3, ..kind }, member, out)
        }),
    }
}

fn write_list(
    list: &Value,
    out: &mut Vec<u8>,
    write: impl Fn(&Value, &mut Vec<u8>) -> Option<()>,
) -> Option<()> {
    let items = list.as_array()?;
    out.extend((items.len() as u32).to_le_bytes());
    items.iter().try_for_each(|item| write(item, out))
}
