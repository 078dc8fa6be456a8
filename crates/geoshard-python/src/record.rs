//! The forms in which Python hands over one record.

use std::borrow::Cow;
use std::ffi::OsString;
use std::sync::LazyLock;

use geoshard_core::{LonLat, Record, RecordFormat, Rejection, RejectionKind, json_line};
use geoshard_io::ReadOptions;
use geoshard_io::memory::geojson_of;
use geoshard_jobs::{JsonRecords, format_at};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyFloat, PyList, PyString, PyTuple};
use serde_json::Value;

use crate::error::Result;
use crate::json;
use crate::keywords::Keywords;
use crate::observer::observed;

/// Its JSON, which is not checked yet.
pub fn json_of<'a>(record: &'a Bound<'_, PyAny>, with_properties: bool) -> Result<Cow<'a, [u8]>> {
    let written = |members: &Bound<'_, PyAny>| {
        let mut out = Vec::with_capacity(256);
        json::write(members, with_properties, &mut out).map(|()| Cow::Owned(out))
    };
    let bytes = if record.is_instance_of::<PyDict>() {
        return written(record);
    } else if let Ok(text) = record.cast::<PyString>() {
        json::text_of(text)?.as_bytes()
    } else if let Ok(bytes) = record.cast::<PyBytes>() {
        bytes.as_bytes()
    } else if let Some(members) = record.getattr_opt(intern!(record.py(), "__geo_interface__"))? {
        return written(&members);
    } else {
        let plain = record.py().import("geoshard._values")?.call_method1("record", (record,))?;
        return Ok(json_of(&plain, with_properties)?.into_owned().into());
    };
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    match text.trim_ascii_start().first() {
        Some(b'{' | b'[') => Ok(text.trim_ascii().into()),
        _ => Ok(geojson_of(text)?.into()),
    }
}

/// Spares the commonest record its JSON: a dict of a Point with two floats, or of a Feature with one.
/// It declines any other member that validation might read.
pub fn plain_point<'py>(record: &Bound<'py, PyAny>) -> Option<LonLat> {
    let py = record.py();
    let member = |owner: &Bound<'py, PyDict>, name| owner.get_item(name).ok().flatten();
    let is_of_type = |owner: &Bound<'py, PyDict>, wanted: &str| {
        member(owner, intern!(py, "type"))
            .is_some_and(|own| own.cast::<PyString>().is_ok_and(|own| own == wanted))
    };
    let mut members = record.cast_exact::<PyDict>().ok()?.clone();
    if is_of_type(&members, "Feature") {
        let unread =
            [intern!(py, "properties"), intern!(py, "id")].map(|name| member(&members, name));
        (members.len() == 2 + unread.iter().flatten().count()).then_some(())?;
        members = member(&members, intern!(py, "geometry"))?.cast_into_exact().ok()?;
    }
    (members.len() == 2 && is_of_type(&members, "Point")).then_some(())?;
    let position = member(&members, intern!(py, "coordinates"))?;
    let (lon, lat) = match (position.cast_exact::<PyList>(), position.cast_exact::<PyTuple>()) {
        (Ok(list), _) if list.len() == 2 => (list.get_item(0), list.get_item(1)),
        (_, Ok(tuple)) if tuple.len() == 2 => (tuple.get_item(0), tuple.get_item(1)),
        _ => return None,
    };
    let [lon, lat] = [lon, lat].map(|side| Some(side.ok()?.cast::<PyFloat>().ok()?.value()));
    LonLat::new(lon?, lat?).ok()
}

/// Where plain dicts have their geometry, and the CRS.
#[pyclass(frozen, module = "geoshard._native")]
pub struct Columns(Box<JsonRecords>);

#[pymethods]
impl Columns {
    #[new]
    fn new(stored: Option<&str>, keywords: Keywords<'_>) -> Result<Self> {
        Ok(Self(JsonRecords::new("the record", stored, &keywords.read()?)?.into()))
    }

    /// What the topic at an address has stored.
    #[staticmethod]
    fn stored(py: Python<'_>, address: OsString, keywords: Keywords<'_>) -> Result<Option<String>> {
        let topics = keywords.topics()?;
        observed(py, move |_| format_at(address, &topics))
    }
}

/// Takes it through validation, by the rules for a line of a file.
pub fn with_record<R>(
    json: &[u8],
    columns: Option<&Columns>,
    take: impl FnOnce(&Record<'_>) -> Result<R>,
) -> Result<R> {
    static USUAL: LazyLock<JsonRecords> = LazyLock::new(|| {
        JsonRecords::new("the record", None, &ReadOptions::default()).expect("nothing is stored")
    });
    let records = columns.map_or(&*USUAL, |columns| &columns.0);
    let reprojected = records.converter.convert(json)?;
    let bytes = reprojected.as_deref().unwrap_or(json);
    take(&records.format.parse(bytes).or_else(|why| check_single(bytes).and(Err(why.into())))?)
}

pub fn check_single(json: &[u8]) -> Result<()> {
    if serde_json::from_slice(json).is_ok_and(|own: Value| own["type"] == "FeatureCollection") {
        let reason = "a FeatureCollection or a frame is many records: give one at a time";
        return Err(Rejection::new(RejectionKind::Unparseable, reason).into());
    }
    Ok(())
}

/// A record as one line of JSON. It does not go through validation.
#[pyfunction]
pub fn geojson<'py>(record: &Bound<'py, PyAny>) -> Result<Bound<'py, PyBytes>> {
    Ok(PyBytes::new(record.py(), json_line(&json_of(record, true)?)?.as_bytes()))
}
