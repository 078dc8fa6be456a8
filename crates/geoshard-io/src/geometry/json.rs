//! JSON records that are not WGS 84 GeoJSON yet: those of another CRS, and plain objects with a place.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use geo_types::Coord;
use geoshard_core::{Rejection, RejectionKind};
use indexmap::IndexMap;
use memchr::memmem;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{GeometryBuilder, GeometrySource, coordinate, unparseable};
use crate::batch::Fault;
use crate::wkb::from_geojson;
use crate::{Batch, LateNotes, ReadOptions, Wkb};

type Members<'a> = IndexMap<String, &'a RawValue>;

/// What the first record that is of either kind has shown the input to be.
const UNDECIDED: u8 = 0;
const GEOJSON: u8 = 1;
const PLAIN: u8 = 2;

/// Rewrites JSON records as WGS 84 GeoJSON. Threads can share one.
pub struct JsonConverter {
    builder: GeometryBuilder,
    kind: AtomicU8,
    /// Whether the first plain record had no better members than x and y, which may be an accelerometer's.
    takes_x_and_y: OnceLock<bool>,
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
        let is_plain = options.coordinate_columns.is_some() || options.geometry_column.is_some();
        let kind = AtomicU8::new(if is_plain { PLAIN } else { UNDECIDED });
        Self {
            builder,
            kind,
            takes_x_and_y: OnceLock::new(),
            crs_key: memmem::Finder::new(b"\"crs\""),
        }
    }

    /// The record as WGS 84 GeoJSON, or `None` if validation should have it as it is.
    ///
    /// # Errors
    /// If its CRS cannot be reprojected, or its columns do not place it.
    pub fn convert(&self, record: &[u8]) -> Result<Option<Vec<u8>>, Rejection> {
        self.decide(record);
        if self.has_work(record) {
            self.convert_within(record, None, self.is_plain())
        } else {
            Ok(None)
        }
    }

    /// Must see the records in order, so that any number of threads decides alike.
    pub(crate) fn decide(&self, record: &[u8]) -> bool {
        if self.kind.load(Relaxed) == UNDECIDED {
            let is_plain = || self.plain(record).is_some_and(|made| !matches!(made, Err(None)));
            let kind = if Parts::of(record).is_some() {
                GEOJSON
            } else if is_plain() {
                PLAIN
            } else {
                UNDECIDED
            };
            self.kind.store(kind, Relaxed);
        }
        self.kind.load(Relaxed) != UNDECIDED
    }

    fn is_plain(&self) -> bool {
        self.kind.load(Relaxed) == PLAIN
    }

    fn has_work(&self, bytes: &[u8]) -> bool {
        self.is_plain() || self.builder.crs.is_some() || self.crs_key.find(bytes).is_some()
    }

    pub(crate) fn convert_batch(&self, batch: &mut Batch) {
        let end = batch.entries.iter().map(|entry| entry.span.end).max().unwrap_or(0);
        let is_declared = batch.entries.iter().any(|entry| entry.fault.is_some());
        if !is_declared && !self.has_work(&batch.bytes[..end]) {
            return;
        }
        batch.bytes.truncate(end);
        for (index, entry) in batch.entries.iter_mut().enumerate() {
            let declared = match entry.fault.as_deref() {
                Some(Fault { crs: None, .. }) => continue,
                fault => fault.and_then(|fault| fault.crs.clone()),
            };
            let record = &batch.bytes[entry.span.clone()];
            if declared.is_none() && !self.has_work(record) {
                continue;
            }
            entry.fault = match self.convert_within(
                record,
                declared.as_deref(),
                index >= batch.undecided && self.is_plain(),
            ) {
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
        is_plain: bool,
    ) -> Result<Option<Vec<u8>>, Rejection> {
        let options = &self.builder.options;
        let is_named = options.coordinate_columns.is_some() || options.geometry_column.is_some();
        let parts =
            Parts::of(record).filter(|parts| !is_named || parts.members.contains_key("type"));
        let Some(parts) = parts else {
            let missing = || {
                Rejection::new(
                    RejectionKind::Empty,
                    "the record lacks the members that say where it is",
                )
            };
            let made = is_plain.then(|| self.plain(record)).flatten().transpose();
            return made.map_err(|rejection| rejection.unwrap_or_else(missing));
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

    /// An object as a Feature's properties. It is `None` for anything else, and `Err(None)` if no
    /// members place it. They may be one level down, as in `"position":{"lat":…}`.
    fn plain(&self, record: &[u8]) -> Option<Result<Vec<u8>, Option<Rejection>>> {
        let mut members: Members<'_> = serde_json::from_slice(record).ok()?;
        let (mut names, mut values): (Vec<String>, Vec<&RawValue>) =
            members.clone().into_iter().unzip();
        let mut found = GeometrySource::find(&names, &self.builder.options);
        let is_x_and_y = |found: &Result<Option<GeometrySource>, String>, names: &[String]| matches!(found, Ok(Some(place)) if place.is_x_and_y(names) && self.builder.options.coordinate_columns.is_none());
        if found == Ok(None) || is_x_and_y(&found, &names) {
            for (outer, value) in &members {
                for (name, value) in
                    serde_json::from_str::<Members<'_>>(value.get()).unwrap_or_default()
                {
                    names.push(format!("{outer}.{name}"));
                    values.push(value);
                }
            }
            found = GeometrySource::find(&names, &self.builder.options);
        }
        let is_weak = is_x_and_y(&found, &names);
        if found != Ok(None) && !*self.takes_x_and_y.get_or_init(|| is_weak) && is_weak {
            found = Ok(None);
        }
        let text = |at: usize| match values[at].get() {
            "null" => String::new(),
            json => serde_json::from_str(json).unwrap_or_else(|_| json.to_owned()),
        };
        let mut wkb = Vec::new();
        let mut place = || {
            let crs = self.builder.crs_of(members.get("crs").map(|crs| crs.get()))?;
            match found.clone().map_err(unparseable)?.ok_or(None)? {
                GeometrySource::Coordinates(x, y) => {
                    if let Some((x, y)) =
                        coordinate(&names[x], &text(x))?.zip(coordinate(&names[y], &text(y))?)
                    {
                        self.builder.point(crs.as_ref(), Coord { x, y }, &mut wkb)?;
                    }
                }
                GeometrySource::Geometry(at) if text(at).is_empty() => {}
                GeometrySource::Geometry(at) => {
                    self.builder.text(crs.as_ref(), &text(at), &mut wkb)?
                }
            }
            Ok(())
        };
        Some(place().map(|()| {
            if let Ok(Some(GeometrySource::Geometry(at))) = found {
                members.shift_remove(&names[at]);
            }
            let properties = serde_json::to_string(&members).expect("it was JSON");
            let feature =
                format!(r#"{{"type":"Feature","properties":{properties},"geometry":null}}"#);
            let members = serde_json::from_str(&feature).expect("it is JSON");
            with_geometry(Parts { members, geometry: Value::Null }, &wkb)
        }))
    }
}
