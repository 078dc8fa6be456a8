use serde_json::Value;

use crate::rejection::excerpt;
use crate::{Rejection, RejectionKind};

/// Checks the JSON text of a `crs` member, as GeoJSON had before RFC 7946.
///
/// [`Record::parse`](crate::Record::parse) does this for a record. It is for the readers of
/// a FeatureCollection, whose `crs` applies to every record.
///
/// # Errors
/// If it is neither null nor a name for WGS 84 longitude and latitude.
pub fn check_geojson_crs(json: &str) -> Result<(), Rejection> {
    let crs: Value = serde_json::from_str(json).unwrap_or(Value::Bool(false));
    let properties = &crs["properties"];
    let name = match (&crs, &properties["name"], &properties["code"]) {
        (Value::Null, ..) => return Ok(()),
        (Value::String(name), ..) | (_, Value::String(name), _) => name.clone(),
        (Value::Number(code), ..) | (.., Value::Number(code)) => format!("EPSG:{code}"),
        (.., Value::String(code)) => format!("EPSG:{code}"),
        _ => json.to_owned(),
    };
    if is_wgs84(&name) {
        return Ok(());
    }
    let reason = format!(
        "the declared CRS {} is not WGS 84: reproject the data to EPSG:4326",
        excerpt(&name)
    );
    Err(Rejection::new(RejectionKind::Crs, reason))
}

/// Takes `EPSG:4326` and `OGC:CRS84`, their 3D forms, and each of them as a URN or URL.
fn is_wgs84(name: &str) -> bool {
    let name = name.trim().to_ascii_uppercase();
    match name.rsplit([':', '/', '#']).next() {
        Some("4326" | "4979") => name.contains("EPSG"),
        Some("84") => name.ends_with("CRS:84") || name.ends_with("CRS::84"),
        Some(last) => matches!(last, "CRS84" | "CRS84H" | "WGS84" | "WGS 84"),
        None => false,
    }
}
