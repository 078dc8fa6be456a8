//! The record format of JSON: GeoJSON, or a plain object with members that say where it is.

pub(crate) mod debezium;
mod messages;
mod shapes;
mod values;

use std::borrow::Cow;

use debezium::Envelope;
use geo_types::Coord;
use geoshard_core::{
    Change, Geometry, LonLat, Payload, Record, RecordFormat, Rejection, RejectionKind, Scanner,
    json_at, text_of,
};
pub use messages::{RowEvent, with_members};
use serde::{Deserialize, Serialize};
use shapes::Shapes;

pub(crate) use self::values::{items, members, unquoted};
use crate::geometry::{GeometryBuilder, GeometrySource, coordinate, unparseable};
use crate::notes::excerpt;
use crate::payload::Encoding;
use crate::{LateNotes, PairOrder, ReadOptions, Schemas, Wkb};

const GEOJSON_TYPES: [&str; 9] = [
    "Feature",
    "FeatureCollection",
    "Point",
    "MultiPoint",
    "LineString",
    "MultiLineString",
    "Polygon",
    "MultiPolygon",
    "GeometryCollection",
];

/// GeoJSON in WGS 84, and plain objects such as `{"vehicle":7,"lat":47.1,"lon":9.5}`, in any mixture.
///
/// A record is judged by its own members alone, whatever came before it. Threads can share one.
///
/// ```
/// use geoshard_core::RecordFormat;
/// use geoshard_io::{JsonFormat, ReadOptions};
///
/// let line = br#"{"bus":{"id":"b1","at":[9.5,47.1]}}"#;
/// let mut options = ReadOptions::default();
/// options.coordinate_columns = Some(("bus.at.0".into(), "bus.at.1".into()));
/// let record = JsonFormat::new(&options).parse(line)?;
/// assert_eq!((record.geometry().bbox()[0], &*record.field("bus.id")?), (9.5, "b1"));
/// assert_eq!(&*record.bytes(), line);
/// # Ok::<(), geoshard_core::Rejection>(())
/// ```
pub struct JsonFormat {
    pub(crate) builder: GeometryBuilder,
    shapes: Shapes,
    /// Why the columns that the options name cannot be coordinates.
    named_fault: Option<Rejection>,
}

/// A member's name, and its value as JSON.
pub(crate) type Member<'a> = (Cow<'a, str>, &'a str);

/// What a topic stores.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Description {
    encoding: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    schema: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    crs: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    coordinate_columns: Option<(String, String)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    geometry_column: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pair_order: Option<PairOrder>,
}

/// The values that hold a plain object's geometry, as JSON.
pub(crate) enum Located<'a> {
    Coordinates(Option<Coord>),
    /// With its index, if it is one of the object's own members.
    Geometry(&'a str, Option<usize>),
}

impl JsonFormat {
    /// Plain objects are read by these options' CRS and columns.
    pub fn new(options: &ReadOptions) -> Self {
        Self::named("the input", options, &LateNotes::default())
    }

    /// The format that a [description](RecordFormat::description) is of, with any CRS or columns of `options`
    /// in place of its own.
    ///
    /// # Errors
    /// If it is from a later release, or damaged.
    pub fn options_of(description: &str, options: &ReadOptions) -> Result<ReadOptions, String> {
        let unknown = || {
            format!(
                "this release cannot read the record format {}: upgrade geoshard",
                excerpt(description)
            )
        };
        let stored = serde_json::from_str::<Description>(description).ok();
        let (stored, mut merged) = (stored.ok_or_else(unknown)?, options.clone());
        let encoding =
            Encoding { name: stored.encoding, schema: stored.schema, message: stored.message };
        merged.schemas = match merged.schemas {
            Some(given) => Some(given.in_place_of(&encoding)),
            None if encoding.name == "json" => None,
            None => Some(Schemas::stored(&encoding).map_err(|_| unknown())?),
        };
        merged.crs = merged.crs.or(stored.crs.map(|name| name.parse()).transpose()?);
        merged.pair_order = merged.pair_order.or(stored.pair_order);
        if !options.names_columns() {
            (merged.coordinate_columns, merged.geometry_column) =
                (stored.coordinate_columns, stored.geometry_column);
        }
        Ok(merged)
    }

    /// For an input that messages call `name`.
    #[doc(hidden)]
    pub fn named(name: &str, options: &ReadOptions, notes: &LateNotes) -> Self {
        let builder = GeometryBuilder::new(name, None, options, notes);
        let named = options
            .coordinate_columns
            .as_ref()
            .map(|(x, y)| GeometrySource::find(&[x, y], options));
        let named_fault = named.and_then(Result::err).map(unparseable);
        Self {
            builder: builder.expect("only a declared CRS can fail"),
            shapes: Shapes::default(),
            named_fault,
        }
    }

    /// The same, but what it notices goes to other notes.
    pub(crate) fn with_notes(&self, notes: &LateNotes) -> Self {
        let (builder, named_fault) = (self.builder.with_notes(notes), self.named_fault.clone());
        Self { builder, shapes: Shapes::default(), named_fault }
    }

    /// Whether an object with these members is to be read as GeoJSON.
    pub(crate) fn is_geojson(&self, members: &[Member<'_>]) -> bool {
        let get =
            |wanted| members.iter().rfind(|(name, _)| name == wanted).map(|(_, value)| *value);
        let has_geometry = get("geometry").is_some_and(|value| value.starts_with(['{', 'n']));
        let is_bare = get("coordinates").or(get("geometries")).is_some();
        match get("type").map(|kind| GEOJSON_TYPES.contains(&kind.trim_matches('"'))) {
            Some(true) => has_geometry || is_bare,
            // With `properties` too, it is a Feature whose type is misspelled, and validation says so.
            Some(false) if get("properties").is_none() => false,
            _ => {
                has_geometry
                    && !self.builder.options.names_columns()
                    && get("geometry").and_then(debezium::geometry).is_none()
            }
        }
    }

    /// Finds the geometry of a plain object, whose text has these members.
    #[inline]
    pub(crate) fn locate<'a>(
        &self,
        text: &'a str,
        members: &[Member<'a>],
    ) -> Result<Located<'a>, Rejection> {
        if !has_envelope(members) {
            return self.locate_own(text, members);
        }
        let Some(row) = RowEvent::of(text).row else { return Ok(Located::Coordinates(None)) };
        match self.locate_own(row, &values::members(row).unwrap_or_default()) {
            Ok(Located::Geometry(value, _)) => Ok(Located::Geometry(value, None)),
            // The position may be beside the row, in an object that only looks like an envelope.
            Err(fault) if shapes::is_missing(&fault) => {
                self.locate_own(text, members).or(Err(fault))
            }
            other => other,
        }
    }

    #[inline]
    fn locate_own<'a>(
        &self,
        text: &'a str,
        members: &[Member<'a>],
    ) -> Result<Located<'a>, Rejection> {
        let options = &self.builder.options;
        let at = |path: &str| {
            let own = members.iter().rfind(|(name, _)| name == path).map(|(_, value)| *value);
            own.or_else(|| json_at(text, path, |name, step| name == step))
                .or_else(|| json_at(text, debezium::in_row(path), |name, step| name == step))
                .or_else(|| {
                    json_at(text, path, |name, step| name.to_lowercase() == step.to_lowercase())
                })
                .ok_or_else(|| {
                    Rejection::new(
                        RejectionKind::Empty,
                        format!("the record lacks the member {}", excerpt(path)),
                    )
                })
        };
        match (&options.geometry_column, &options.coordinate_columns) {
            (Some(path), _) => at(path).map(|value| {
                Located::Geometry(
                    value,
                    members.iter().position(|(_, own)| std::ptr::eq(*own, value)),
                )
            }),
            (_, Some((x, y))) => {
                self.named_fault.clone().map_or(Ok(()), Err)?;
                coordinates([(x, at(x)?), (y, at(y)?)])
            }
            _ => self.shapes.locate(members, &self.builder),
        }
    }

    /// Why a plain object has no position, if that is since it lacks the members for one.
    pub(crate) fn position_fault(&self, text: &str) -> Option<Rejection> {
        let mut members = Vec::new();
        scan(text, &mut members, false)
            .ok()
            .filter(|_| !self.is_geojson(&members) && !is_meant_as_geojson(&members))?;
        self.locate(text, &members).err().filter(shapes::is_missing)
    }

    /// Whether an object claims to be GeoJSON and has no position, so that validation should say what it lacks.
    pub(crate) fn is_broken_geojson(&self, text: &str, members: &[Member<'_>]) -> bool {
        is_meant_as_geojson(members)
            && self.locate(text, members).err().is_some_and(|fault| shapes::is_missing(&fault))
    }

    /// Appends it as WGS 84 WKB, or nothing where it is null.
    pub(crate) fn write_wkb(
        &self,
        located: &Located<'_>,
        members: &[Member<'_>],
        out: &mut Vec<u8>,
    ) -> Result<(), Rejection> {
        let crs = self.builder.crs_of(own_crs(members))?;
        match located {
            Located::Coordinates(at) => {
                at.map_or(Ok(()), |at| self.builder.point(crs.as_ref(), at, out))
            }
            Located::Geometry(value, _) => match &*plain_text(value)? {
                "" => Ok(()),
                text => self.builder.text(crs.as_ref(), text, out),
            },
        }
    }

    #[inline]
    fn geometry(&self, text: &str, members: &[Member<'_>]) -> Result<Geometry, Rejection> {
        let (located, mut wkb) = (self.locate(text, members)?, Vec::new());
        if let Located::Coordinates(Some(at)) = located
            && own_crs(members).is_none()
        {
            let is_degrees = at.x.abs() <= 180.0 && at.y.abs() <= 90.0 && at != Coord::zero();
            match &self.builder.crs {
                None => return Ok(LonLat::new(at.x, at.y)?.into()),
                // The CRS may be one that a topic has stored, and that this record's author never saw.
                Some(crs) if crs.is_projected() && is_degrees => {
                    let reason = format!(
                        "({}, {}) looks like degrees, and plain objects are read in {crs}: normalize it first, with its own CRS",
                        at.x, at.y
                    );
                    return Err(Rejection::new(RejectionKind::Crs, reason));
                }
                Some(_) => {}
            }
        }
        self.write_wkb(&located, members, &mut wkb)?;
        let null = || Rejection::new(RejectionKind::Empty, "the geometry is null");
        Wkb::parse(&wkb).ok_or_else(null)?.validated()
    }
}

impl RecordFormat for JsonFormat {
    #[inline]
    fn parse<'a>(&self, bytes: &'a [u8]) -> Result<Record<'a>, Rejection> {
        // Either attempt alone would judge it the same, and this picks the one that needs a single pass.
        let tried = bytes.starts_with(b"{\"type\":").then(|| Record::parse(bytes));
        if let Some(Ok(record)) = tried {
            return Ok(record);
        }
        let (text, mut members) = (text_of(bytes)?, Vec::with_capacity(16));
        let may_be_geojson = tried.is_none() && !self.builder.options.names_columns();
        let scanned = scan(text, &mut members, may_be_geojson);
        let (is_spaced, as_geojson) = match scanned {
            Ok(Some(is_spaced)) => (is_spaced, tried.and_then(Result::err)),
            Err(_) => return Record::parse(bytes),
            Ok(None) => match Record::parse(bytes) {
                Ok(record) => return Ok(record),
                Err(rejection) => match scan(text, &mut members, false) {
                    Ok(Some(is_spaced)) => (is_spaced, Some(rejection)),
                    _ => return Err(rejection),
                },
            },
        };
        let as_geojson = || as_geojson.map_or_else(|| Record::parse(bytes), Err);
        if !(may_be_geojson && matches!(scanned, Ok(Some(_)))) && self.is_geojson(&members) {
            return as_geojson();
        }
        match self.geometry(text, &members) {
            Ok(geometry) if is_change(text, &members) => messages::change_record(geometry, text),
            Ok(geometry) => Ok(Record::of_json(geometry, text, is_spaced)),
            // It was more likely meant as GeoJSON, and the fault there is the one to tell.
            Err(rejection) if shapes::is_missing(&rejection) && is_meant_as_geojson(&members) => {
                as_geojson()
            }
            Err(rejection) => Err(rejection),
        }
    }

    #[inline]
    fn parse_payload<'a>(&self, payload: Payload<'a>) -> Result<Record<'a>, Rejection> {
        self.parse_decoded(payload)
    }

    fn change(&self, payload: Payload<'_>) -> Option<Change> {
        self.change_in(payload)
    }

    /// A registry's messages say what they are, so they can lie among those of JSON.
    fn can_join(&self, stored: &str) -> bool {
        let as_json = |text: &str| match serde_json::from_str::<Description>(text).ok()? {
            own if own.encoding == "registry" => {
                Some(Description { encoding: "json".into(), ..own })
            }
            own => Some(own),
        };
        as_json(stored) == as_json(&self.description())
    }

    fn description(&self) -> String {
        let ReadOptions { crs, coordinate_columns, geometry_column, pair_order, schemas, .. } =
            self.builder.options.clone();
        let Encoding { name, schema, message } =
            schemas.map_or(Encoding::named("json"), |own| own.encoding().clone());
        let crs = crs.filter(|crs| !crs.is_wgs84()).map(|crs| crs.to_string());
        let description = Description {
            encoding: name,
            schema,
            message,
            crs,
            coordinate_columns,
            geometry_column,
            pair_order,
        };
        serde_json::to_string(&description).expect("it is plain data")
    }
}

/// Whether the object is Debezium's or Kafka Connect's, with a row inside it.
#[inline]
fn has_envelope(members: &[Member<'_>]) -> bool {
    Envelope::of(members).is_some() || debezium::payload(members).is_some()
}

#[inline]
fn is_change(text: &str, members: &[Member<'_>]) -> bool {
    match has_envelope(members) {
        true => RowEvent::of(text).kind.is_some(),
        false => debezium::flattened(members).is_some(),
    }
}

/// Lists an object's members, and says whether there is white space between its tokens. If it
/// `stops_at_geojson`, it gives `None` at the first name that GeoJSON has.
#[inline]
pub(crate) fn scan<'a>(
    text: &'a str,
    members: &mut Vec<Member<'a>>,
    stops_at_geojson: bool,
) -> Result<Option<bool>, Rejection> {
    let (mut scanner, mut has_stopped) = (Scanner::new(text), false);
    members.clear();
    let scanned = scanner.members(|scanner| {
        let name = scanner.name()?;
        if stops_at_geojson
            && matches!(&*name, "type" | "geometry" | "properties" | "coordinates" | "geometries")
        {
            has_stopped = true;
            return Err(unparseable(""));
        }
        members.push((name, scanner.raw_value()?));
        Ok(())
    });
    match has_stopped {
        true => Ok(None),
        false => scanned.and_then(|()| scanner.expect_end()).map(|()| Some(scanner.spaced())),
    }
}

/// As `==`, which calls the C library. That call costs more than comparing a short name does.
#[inline(always)]
pub(crate) fn is_same_name(a: &str, b: &str) -> bool {
    fn has_same_ends<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        a.first_chunk::<N>() == b.first_chunk() && a.last_chunk::<N>() == b.last_chunk()
    }
    let (a, b) = (a.as_bytes(), b.as_bytes());
    match a.len() {
        length if length != b.len() => false,
        2..4 => has_same_ends::<2>(a, b),
        4..8 => has_same_ends::<4>(a, b),
        8..=16 => has_same_ends::<8>(a, b),
        _ => a == b,
    }
}

/// An aircraft's or a vehicle's `type` is no sign of that.
fn is_meant_as_geojson(members: &[Member<'_>]) -> bool {
    let get = |wanted| {
        members.iter().find(|(name, _)| name == wanted).map(|(_, value)| value.trim_matches('"'))
    };
    get("type").is_some_and(|kind| {
        GEOJSON_TYPES.iter().any(|own| own.eq_ignore_ascii_case(kind))
            || get("coordinates").or(get("properties")).is_some()
    })
}

fn own_crs<'a>(members: &[Member<'a>]) -> Option<&'a str> {
    members.iter().rfind(|(name, _)| name == "crs").map(|(_, value)| *value)
}

/// A string's value, nothing for null, and any other value's JSON.
#[inline]
fn plain_text(value: &str) -> Result<Cow<'_, str>, Rejection> {
    match value {
        "null" => Ok("".into()),
        _ if value.starts_with('"') => Scanner::new(value).string(),
        _ => Ok(value.into()),
    }
}

/// From the names and values of x and y.
#[inline]
fn coordinates<'a>(pair: [(&str, &str); 2]) -> Result<Located<'a>, Rejection> {
    let [x, y] = pair.map(|(name, value)| match Scanner::new(value).number() {
        Some(number) => Ok(Some(number)),
        None => coordinate(name, &plain_text(value)?),
    });
    Ok(Located::Coordinates(x?.zip(y?).map(Coord::from)))
}

#[cfg(test)]
mod tests;
