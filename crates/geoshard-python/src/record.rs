//! The forms in which Python hands over one record.

use std::borrow::Cow;

use geoshard_core::{Record, json_line};
use geoshard_io::memory::geojson_of;
use geoshard_io::{JsonConverter, LateNotes, ReadOptions};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyString};

use crate::error::Result;
use crate::json;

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

/// Takes it through the gate, by the rules for a line of a file.
pub fn with_record<R>(json: &[u8], take: impl FnOnce(&Record<'_>) -> Result<R>) -> Result<R> {
    let rejection = match Record::parse(json) {
        Ok(record) => return take(&record),
        Err(rejection) => rejection,
    };
    let converter =
        JsonConverter::new("the record", &ReadOptions::default(), &LateNotes::default());
    take(&Record::parse(&converter.convert(json)?.ok_or(rejection)?)?)
}

/// A record as one line of JSON. It does not go through the gate.
#[pyfunction]
pub fn geojson<'py>(record: &Bound<'py, PyAny>) -> Result<Bound<'py, PyBytes>> {
    Ok(PyBytes::new(record.py(), json_line(&json_of(record, true)?)?.as_bytes()))
}
