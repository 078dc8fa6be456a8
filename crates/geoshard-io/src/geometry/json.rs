//! Rewriting JSON records: GeoJSON of another CRS into WGS 84, and on request plain objects into Features.

use std::sync::Arc;

use geoshard_core::{Record, RecordFormat, Rejection, RejectionKind, text_of};
use indexmap::IndexMap;
use memchr::memmem;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{GeometryBuilder, unparseable};
use crate::batch::Fault;
use crate::json_format::{Located, Member, scan};
use crate::wkb::from_geojson;
use crate::{Batch, JsonFormat, LateNotes, RawRecord, ReadOptions, Wkb, non_finite};

type Members<'a> = IndexMap<String, &'a RawValue>;

/// Threads can share one.
pub struct JsonConverter {
    builder: GeometryBuilder,
    /// It reads the records that this leaves.
    pub(crate) format: Arc<JsonFormat>,
    makes_features: bool,
    /// It lacks the opening quote, with which every name that starts with `c` would slow the search.
    crs_key: memmem::Finder<'static>,
}

/// A Feature or a bare geometry, taken apart.
pub(crate) struct Parts<'a> {
    members: Members<'a>,
    pub(crate) geometry: Value,
}

impl<'a> Parts<'a> {
    pub(crate) fn of(bytes: &'a [u8]) -> Option<Self> {
        let members: Members<'a> = serde_json::from_slice(bytes).ok()?;
        let is_bare = members.contains_key("coordinates") || members.contains_key("geometries");
        let geometry = match members.get("geometry") {
            Some(geometry) if geometry.get().starts_with(['{', 'n']) => {
                serde_json::from_str(geometry.get())
            }
            _ if is_bare && members.contains_key("type") => serde_json::from_slice(bytes),
            _ => return None,
        };
        Some(Self { members, geometry: geometry.ok()? })
    }

    /// Its opening brace, with the members that it lacks to be a Feature.
    pub(crate) fn opening(&self) -> &'static str {
        match ["type", "properties"].map(|name| self.members.contains_key(name)) {
            [true, _] => "{",
            [_, true] => r#"{"type":"Feature","#,
            _ => r#"{"type":"Feature","properties":null,"#,
        }
    }
}

/// The record with another geometry. Its `crs` and `bbox` would be wrong now, so they go.
pub(crate) fn with_geometry(mut parts: Parts<'_>, wkb: &[u8]) -> Vec<u8> {
    let mut geometry = Vec::new();
    match Wkb::parse(wkb) {
        Some(wkb) => wkb.write_geojson(&mut geometry),
        None => geometry.extend(b"null"),
    }
    let is_bare = !parts.members.contains_key("geometry");
    let stale: &[&str] = if is_bare {
        &["crs", "bbox", "type", "coordinates", "geometries"]
    } else {
        &["crs", "bbox"]
    };
    parts.members.retain(|name, _| !stale.contains(&name.as_str()));
    let mut out = if is_bare { geometry[..geometry.len() - 1].to_vec() } else { b"{".to_vec() };
    for (name, value) in &parts.members {
        out.extend((out.len() > 1).then_some(b','));
        out.extend(format!("{}:", Value::from(name.as_str())).bytes());
        out.extend(if name == "geometry" { &geometry } else { value.get().as_bytes() });
    }
    out.push(b'}');
    out
}

impl JsonConverter {
    /// For an input that messages call `name`.
    pub fn new(name: &str, options: &ReadOptions, notes: &LateNotes) -> Self {
        let builder =
            GeometryBuilder::new(name, None, options, notes).expect("only a declared CRS can fail");
        let (format, crs_key) =
            (JsonFormat::named(name, options, notes).into(), memmem::Finder::new(b"crs\""));
        Self { builder, format, makes_features: false, crs_key }
    }

    /// Plain objects are read by this format, and the options' CRS is for GeoJSON alone.
    #[must_use]
    pub fn with_format(self, format: Arc<JsonFormat>) -> Self {
        Self { format, ..self }
    }

    /// The same, but what it notices goes to other notes.
    pub(crate) fn with_notes(&self, notes: &LateNotes) -> Self {
        Self {
            builder: self.builder.with_notes(notes),
            format: self.format.with_notes(notes).into(),
            makes_features: self.makes_features,
            crs_key: self.crs_key.clone(),
        }
    }

    pub(crate) fn options(&self) -> &ReadOptions {
        &self.builder.options
    }

    /// Whether GeoJSON that declares no CRS is in another than WGS 84.
    pub(crate) fn reprojects(&self) -> bool {
        self.builder.crs.is_some()
    }

    /// A plain object becomes a Feature, with its members as properties.
    #[must_use]
    pub fn making_features(self) -> Self {
        Self { makes_features: true, ..self }
    }

    /// The record as WGS 84 GeoJSON, or `None` if it is to be read as it is.
    ///
    /// # Errors
    /// If its CRS cannot be reprojected, or its members hold no geometry.
    pub fn convert(&self, record: &[u8]) -> Result<Option<Vec<u8>>, Rejection> {
        let has_work = self.has_work(record) || non_finite::respelled(record).is_some();
        if has_work { self.convert_within(record, None) } else { Ok(None) }
    }

    /// As [`convert`](Self::convert), for a record of a batch that has not been converted.
    pub(crate) fn convert_record(&self, raw: RawRecord<'_>) -> Result<Option<Vec<u8>>, Rejection> {
        match raw.collection_crs() {
            Some(crs) => self.convert_within(raw.bytes(), Some(crs)),
            None => self.convert(raw.unparsed()?),
        }
    }

    fn has_work(&self, bytes: &[u8]) -> bool {
        self.makes_features || self.builder.crs.is_some() || self.crs_key.find(bytes).is_some()
    }

    pub(crate) fn convert_batch(&self, batch: &mut Batch) {
        if batch.rows.is_some() {
            return;
        }
        batch.format = Some(self.format.clone());
        let end = batch.entries.iter().map(|entry| entry.span.end).max().unwrap_or(0);
        let is_declared = batch.entries.iter().any(|entry| entry.fault.is_some());
        if !is_declared && !self.has_work(&batch.bytes[..end]) {
            return;
        }
        batch.bytes.truncate(end);
        for entry in &mut batch.entries {
            let declared = match entry.fault.as_deref() {
                Some(Fault { crs: None, .. }) => continue,
                fault => fault.and_then(|fault| fault.crs.clone()),
            };
            let record = &batch.bytes[entry.span.clone()];
            if declared.is_none() && !self.has_work(record) {
                continue;
            }
            entry.fault = match self.convert_within(record, declared.as_deref()) {
                Ok(made) => {
                    made.inspect(|made| {
                        entry.span = batch.bytes.len()..batch.bytes.len() + made.len();
                        batch.bytes.extend_from_slice(made);
                    });
                    None
                }
                Err(rejection) => Some(Fault::new(rejection)),
            };
        }
    }

    /// `outer` is the `crs` of the collection that it is in.
    fn convert_within(
        &self,
        record: &[u8],
        outer: Option<&str>,
    ) -> Result<Option<Vec<u8>>, Rejection> {
        let may_reproject =
            || outer.is_some() || self.builder.crs.is_some() || self.crs_key.find(record).is_some();
        let mut members = Vec::new();
        // Validation names what is wrong with a record that is no object.
        let Some(text) =
            text_of(record).ok().filter(|text| scan(text, &mut members, false).is_ok())
        else {
            let is_in_geometry = || {
                Record::parse(record).is_err_and(|fault| fault.kind() == RejectionKind::NotFinite)
            };
            let Some(json) = non_finite::respelled(record).filter(|_| !is_in_geometry()) else {
                return Ok(None);
            };
            self.builder.notes.add(non_finite::NOTE.to_owned());
            return Ok(self.convert_within(&json, outer)?.or(Some(json)));
        };
        if !self.format.is_geojson(&members) {
            let is_rewritten = self.makes_features || outer.is_some();
            return if is_rewritten { self.feature(text, members, outer) } else { Ok(None) };
        }
        let Some(parts) = may_reproject().then(|| Parts::of(record)).flatten() else {
            return Ok(None);
        };
        let inner = parts.geometry.get("crs").map(Value::to_string);
        let declared = [inner.as_deref(), parts.members.get("crs").map(|crs| crs.get()), outer];
        let crs = self.builder.crs_of(declared.into_iter().flatten().find(|crs| *crs != "null"))?;
        let Some(crs) = crs.filter(|_| !parts.geometry.is_null()) else { return Ok(None) };
        let (mut before, mut after) = (Vec::new(), Vec::new());
        // Validation would take a collection whose members name no CRS for WGS 84.
        let is_nested = parts.geometry["geometries"].to_string().contains("\"crs\"");
        from_geojson::write(&parts.geometry, &mut before)
            .filter(|()| !is_nested)
            .ok_or_else(|| unparseable("the geometry does not have the structure of its type"))?;
        self.builder.wkb(Some(&crs), &before, &mut after)?;
        Ok(Some(with_geometry(parts, &after)))
    }

    /// The member that held a geometry is no property.
    fn feature<'a>(
        &self,
        text: &'a str,
        mut members: Vec<Member<'a>>,
        outer: Option<&'a str>,
    ) -> Result<Option<Vec<u8>>, Rejection> {
        let located = match self.format.locate(text, &members) {
            Ok(located) => located,
            Err(_) if outer.is_none() => return self.format.parse(text.as_bytes()).map(|_| None),
            Err(rejection) => return Err(rejection),
        };
        let (mut wkb, declared) = (Vec::new(), outer.map(|crs| ("crs".into(), crs)));
        self.format.write_wkb(
            &located,
            &Vec::from_iter(declared.into_iter().chain(members.clone())),
            &mut wkb,
        )?;
        if let Located::Geometry(_, Some(own)) = located {
            members.remove(own);
        }
        Ok(Some(feature_text(&members, &wkb)))
    }
}

/// With no WKB, the geometry is null.
pub(crate) fn feature_text(properties: &[Member<'_>], wkb: &[u8]) -> Vec<u8> {
    let mut out = br#"{"type":"Feature","properties":{"#.to_vec();
    // Of two members with one name, the last stands where the first did.
    let properties = properties.iter().map(|(name, value)| (&**name, *value));
    for (name, value) in IndexMap::<_, _>::from_iter(properties) {
        serde_json::to_writer(&mut out, name).expect("a vector takes any string");
        out.push(b':');
        out.extend_from_slice(value.as_bytes());
        out.push(b',');
    }
    out.pop_if(|last| *last == b',');
    out.extend_from_slice(br#"},"geometry":"#);
    match Wkb::parse(wkb) {
        Some(wkb) => wkb.write_geojson(&mut out),
        None => out.extend(b"null"),
    }
    out.push(b'}');
    out
}
