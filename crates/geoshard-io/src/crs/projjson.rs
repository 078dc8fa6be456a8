//! The definition in a PROJJSON object.

use serde_json::Value;

use super::definition::Definition;

const DEGREE: f64 = std::f64::consts::PI / 180.0;

/// A string without its quotes, or any other value as JSON.
pub(super) fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

/// Of a compound or bound system, the first horizontal one counts.
pub(super) fn parse(crs: &Value) -> Definition {
    let id = crs.get("id").unwrap_or(&crs["ids"][0]);
    let id = id["authority"].as_str().map(|authority| format!("{authority}:{}", text(&id["code"])));
    if let Some(inner) = crs.get("source_crs").or(crs["components"].get(0)) {
        let mut inner = parse(inner);
        inner.shift.extend(list(&crs["transformation"]["parameters"]).iter().take(3).map(measure));
        return Definition { id: inner.id.or(id), ..inner };
    }
    let (base, axes) =
        (crs.get("base_crs").unwrap_or(crs), list(&crs["coordinate_system"]["axis"]));
    let datum = base.get("datum").unwrap_or(&base["datum_ensemble"]);
    let (ellipsoid, conversion) = (&datum["ellipsoid"], &crs["conversion"]);
    let name = |of: &Value| of["name"].as_str().unwrap_or_default().to_owned();
    let mut numbers = vec![
        (
            "radius".to_owned(),
            measure(ellipsoid.get("semi_major_axis").unwrap_or(&ellipsoid["radius"])),
        ),
        ("meridian".to_owned(), measure(&datum["prime_meridian"]["longitude"])),
        ("unit".to_owned(), factor(&crs["coordinate_system"]["axis"][0]["unit"])),
    ];
    numbers.extend(list(&conversion["parameters"]).iter().map(|one| (name(one), measure(one))));
    Definition {
        name: text(crs.get("name").unwrap_or(crs)),
        id,
        datum: name(datum),
        inverse_flattening: measure(&ellipsoid["inverse_flattening"]),
        shift: Vec::new(),
        method: name(&conversion["method"]),
        numbers,
        faces_west: axes.iter().any(|axis| axis["direction"] == "west"),
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The metres or radians in a unit.
fn factor(unit: &Value) -> f64 {
    unit["conversion_factor"].as_f64().unwrap_or(if unit == "degree" { DEGREE } else { 1.0 })
}

/// In metres or degrees.
fn measure(quantity: &Value) -> f64 {
    let value = quantity.get("value").unwrap_or(quantity).as_f64().unwrap_or_default();
    match &quantity["unit"] {
        unit if unit["type"] == "AngularUnit" => value * factor(unit) / DEGREE,
        unit if unit.is_object() => value * factor(unit),
        _ => value,
    }
}
