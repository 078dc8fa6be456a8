//! Turning a record's coordinates, WKT or foreign WKB into WGS 84 WKB.

mod columns;
mod json;
mod sample;
mod table;

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, Once, PoisonError};

use base64::prelude::{BASE64_STANDARD, Engine};
pub(crate) use columns::GeometrySource;
use geo_types::Coord;
use geoshard_core::{Geometry, Record, Rejection, RejectionKind, Scanner};
pub use json::JsonConverter;
pub(crate) use json::{Parts, feature_text, with_geometry};
pub(crate) use sample::{Sample, is_position, is_shape, rival_shapes};
pub(crate) use table::{POINT_BYTES, value_type};

use crate::crs::Declared;
use crate::json_format::{debezium, unquoted};
use crate::notes::excerpt;
use crate::spelling::is_missing;
use crate::wkb::{GeometryType, from_text, writing};
use crate::{Crs, LateNotes, PairOrder, ReadOptions, Wkb};

/// Records can name any number of systems.
const MOST_REMEMBERED: usize = 256;

type Settled = Result<Option<Crs>, String>;

/// The geometries of one input. Threads can share one.
pub(crate) struct GeometryBuilder {
    name: Arc<str>,
    /// The input's own, unless that is WGS 84.
    pub(crate) crs: Option<Crs>,
    pub(crate) options: ReadOptions,
    /// What each record's own declaration came to.
    settled: Arc<Mutex<HashMap<String, Settled>>>,
    pub(crate) notes: LateNotes,
    doubted: Once,
    strayed: Once,
}

impl GeometryBuilder {
    pub(crate) fn new(
        name: &str,
        declared: Option<&Declared>,
        options: &ReadOptions,
        notes: &LateNotes,
    ) -> Result<Self, String> {
        Ok(Self {
            name: name.into(),
            crs: Declared::settle(declared, options.crs.as_ref())?,
            options: options.clone(),
            settled: Arc::default(),
            notes: notes.clone(),
            doubted: Once::new(),
            strayed: Once::new(),
        })
    }

    /// The same, but what it notices goes to other notes.
    pub(crate) fn with_notes(&self, notes: &LateNotes) -> Self {
        Self {
            name: self.name.clone(),
            crs: self.crs.clone(),
            options: self.options.clone(),
            settled: self.settled.clone(),
            notes: notes.clone(),
            doubted: Once::new(),
            strayed: Once::new(),
        }
    }

    /// For geometries that are in WGS 84 unless they say otherwise themselves.
    pub(crate) fn plain() -> &'static Self {
        static BUILDER: LazyLock<GeometryBuilder> = LazyLock::new(|| {
            GeometryBuilder::new("a geometry", None, &ReadOptions::default(), &LateNotes::default())
                .expect("no CRS is named")
        });
        &BUILDER
    }

    /// Says which columns were chosen, unless the user named them. Of many files that share their notes
    /// and their columns, only the first is named.
    pub(crate) fn note_source(&self, source: GeometrySource, names: &[impl AsRef<str>]) {
        if !self.options.names_columns() {
            let (name, columns) = (&self.name, source.spell(names));
            let note = format!("In {name}, the geometry comes from {columns}.");
            self.notes.add_first_on(columns, note);
        }
    }

    /// Whether it is PostGIS's WKB, in a system other than WGS 84.
    pub(crate) fn is_foreign(wkb: &[u8]) -> bool {
        writing::srid(wkb).is_some_and(|srid| srid != 4326)
    }

    /// Writes one geometry that belongs to no input. WKB starts with its byte order, which no text does.
    pub(crate) fn alone(bytes: &[u8], out: &mut Vec<u8>) -> Result<(), Rejection> {
        let builder = Self::plain();
        match str::from_utf8(bytes) {
            Ok(text) if !text.starts_with(['\0', '\u{1}']) => builder.text(None, text, out),
            _ => builder.extended_wkb(None, bytes, out),
        }
    }

    /// Its own SRID, if it has one, overrides `crs`.
    fn extended_wkb(
        &self,
        crs: Option<&Crs>,
        bytes: &[u8],
        out: &mut Vec<u8>,
    ) -> Result<(), Rejection> {
        let own =
            writing::srid(bytes).map(|srid| self.crs_of(Some(&srid.to_string()))).transpose()?;
        self.wkb(own.as_ref().map_or(crs, Option::as_ref), bytes, out)
    }

    /// The CRS of a record that declares its own, as JSON.
    pub(crate) fn crs_of(&self, declared: Option<&str>) -> Result<Option<Crs>, Rejection> {
        let Some(json) = declared.filter(|json| *json != "null") else {
            return Ok(self.crs.clone());
        };
        let mut settled = self.settled.lock().unwrap_or_else(PoisonError::into_inner);
        if !settled.contains_key(json) {
            if settled.len() >= MOST_REMEMBERED {
                settled.clear();
            }
            let declared = Declared::in_json(&serde_json::from_str(json).unwrap_or_default());
            settled.insert(
                json.to_owned(),
                Declared::settle(Some(&declared), self.options.crs.as_ref()),
            );
        }
        settled[json].clone().map_err(|reason| Rejection::new(RejectionKind::Crs, reason))
    }

    pub(crate) fn point(
        &self,
        crs: Option<&Crs>,
        at: Coord,
        out: &mut Vec<u8>,
    ) -> Result<(), Rejection> {
        let mut points = [at];
        crs.map(|crs| self.move_path(crs, &mut points)).transpose()?;
        GeometryType::new(1, false, false).open(1, out);
        writing::write_numbers([points[0].x, points[0].y], out);
        Ok(())
    }

    pub(crate) fn text(
        &self,
        crs: Option<&Crs>,
        text: &str,
        out: &mut Vec<u8>,
    ) -> Result<(), Rejection> {
        let mut bytes = Vec::new();
        let srid =
            from_text::write(text.trim(), &mut bytes).filter(|_| Wkb::parse(&bytes).is_some());
        let Some(srid) = srid else { return self.other_text(crs, text.trim(), out) };
        let own = srid.map(|srid| self.crs_of(Some(&srid.to_string()))).transpose()?;
        self.wkb(own.as_ref().map_or(crs, Option::as_ref), &bytes, out)
    }

    /// A pair of numbers, a word for none, or WKB in base64, as Debezium and the bytes of a binary message have it.
    fn other_text(
        &self,
        crs: Option<&Crs>,
        text: &str,
        out: &mut Vec<u8>,
    ) -> Result<(), Rejection> {
        let (encoded, srid) = debezium::geometry(text).unwrap_or((text, "null"));
        let bytes = BASE64_STANDARD.decode(&*unquoted(encoded));
        if let Some(bytes) = bytes.ok().filter(|bytes| Wkb::parse(bytes).is_some()) {
            let own =
                (!matches!(srid, "null" | "0")).then(|| self.crs_of(Some(srid))).transpose()?;
            return self.extended_wkb(own.as_ref().map_or(crs, Option::as_ref), &bytes, out);
        } else if matches!(encoded, "null" | "\"\"") {
            return Ok(());
        }
        let fault = match (pair(text), self.options.pair_order) {
            (Some([y, x]), Some(PairOrder::LatLon)) | (Some([x, y]), Some(PairOrder::LonLat)) => {
                return self.point(crs, Coord { x, y }, out);
            }
            (Some(_), None) => format!("is a pair of numbers: {}", sample::NEEDS_ORDER),
            _ if text
                .trim_matches(['(', ')', '[', ']'])
                .split(',')
                .all(|part| part.trim().is_empty() || is_missing(part.trim())) =>
            {
                return Ok(());
            }
            _ => "is not WKT, hexadecimal WKB or a GeoJSON geometry".to_owned(),
        };
        Err(unparseable(format!("the geometry {} {fault}", excerpt(text))))
    }

    fn wkb(&self, crs: Option<&Crs>, bytes: &[u8], out: &mut Vec<u8>) -> Result<(), Rejection> {
        let wkb = Wkb::parse(bytes)
            .ok_or_else(|| unparseable("the geometry is not WKB of an OGC simple feature"))?;
        wkb.write_changed(
            &mut |path| crs.map_or(Ok(Vec::new()), |crs| self.move_path(crs, path)),
            out,
        )
    }

    /// Only vertices move, as with PROJ. What is not finite is left for validation to name.
    /// Gives the ends of long edges that a later cut must not take for crossings.
    fn move_path(&self, crs: &Crs, path: &mut [Coord]) -> Result<Vec<usize>, Rejection> {
        let mut long = Vec::new();
        let refusal = |reason| Rejection::new(RejectionKind::Crs, reason);
        let mut last: Option<(Coord, Coord)> = None;
        for (index, point) in path
            .iter_mut()
            .enumerate()
            .filter(|(_, point)| point.x.is_finite() && point.y.is_finite())
        {
            let (from, to) = (*point, crs.to_wgs84(*point).map_err(refusal)?);
            if crs.looks_like_degrees(from) && from != Coord::zero() {
                self.doubted.call_once(|| {
                    let (name, Coord { x, y }) = (&self.name, from);
                    let note =
                        format!("In {name}, ({x}, {y}) looks like degrees, but was read as {crs}.");
                    self.notes.add_first_on(format!("degrees in {name}"), note);
                });
            } else if crs.is_far(to) {
                self.strayed.call_once(|| {
                    let (name, Coord { x, y }) = (&self.name, to);
                    let note = format!(
                        "In {name}, a point at longitude {x:.1} and latitude {y:.1} is far outside the area of {crs}. If none should be, check the CRS and that x is first."
                    );
                    self.notes.add_first_on(format!("far points in {crs}"), note);
                });
            }
            // An edge across a whole world map has its middle between its ends. One that crosses has not.
            if let Some((before, moved)) =
                last.filter(|(_, moved)| crs.is_projected() && (moved.x - to.x).abs() > 180.0)
            {
                let middle = crs.to_wgs84((before + from) / 2.0);
                let crosses =
                    middle.is_ok_and(|middle| (middle.x - moved.x.midpoint(to.x)).abs() > 90.0);
                if crosses && !self.options.keep_crossing {
                    let reason = "the shape crosses the antimeridian in WGS 84: normalize it with `split_antimeridian=`";
                    return Err(refusal(reason.to_owned()));
                }
                long.extend((!crosses && self.options.keep_crossing).then_some(index));
            }
            (*point, last) = (to, Some((from, to)));
        }
        Ok(long)
    }
}

pub(crate) fn unparseable(reason: impl Into<String>) -> Rejection {
    Rejection::new(RejectionKind::Unparseable, reason)
}

/// A number as people write it: with a decimal point or comma, a hyphen or a minus sign, and any
/// marks between thousands that cannot be decimal.
#[inline]
pub(crate) fn number(text: &str) -> Option<f64> {
    // The scanner rounds as the standard library does, and is quicker.
    let mut scanner = Scanner::new(text);
    let quick = scanner.number().filter(|_| !scanner.spaced() && scanner.rest().is_empty());
    quick.or_else(|| any_number(text))
}

/// Two numbers in one cell, as in `(37.79, -122.43)`. Open data portals put an address on the lines above them.
fn pair(text: &str) -> Option<[f64; 2]> {
    let last = text.rsplit_once("\n(").map_or(text, |(_, last)| last);
    let inner = last.trim_start_matches(['(', '[']).trim_end_matches([')', ']']).trim();
    let numbers = [";", ", ", ",", " "].into_iter().find_map(|mark| {
        let (first, second) = inner.split_once(mark)?;
        // `47,25` is one number, unless brackets say otherwise.
        (mark != "," || inner.len() < text.len() || inner.contains(['.', '-'])).then_some(())?;
        Some([number(first.trim())?, number(second.trim())?])
    });
    numbers.filter(|numbers| numbers.iter().all(|number| number.is_finite()))
}

fn any_number(text: &str) -> Option<f64> {
    text.parse().ok().or_else(|| plain_number(text).parse().ok())
}

/// Such a [`number`] as programs spell it.
pub(crate) fn plain_number(text: &str) -> Cow<'_, str> {
    let is_plain = |text: &str| text.parse::<f64>().is_ok();
    if is_plain(text) {
        return text.into();
    }
    let plain = |text: &str| {
        Some(text.replacen(',', ".", 1).replacen('−', "-", 1)).filter(|text| is_plain(text))
    };
    plain(text).or_else(|| plain(&ungrouped(text)?)).map_or(text.into(), Cow::Owned)
}

/// Without the marks between its thousands, if it has them in the right places.
pub(crate) fn ungrouped(text: &str) -> Option<String> {
    let digits = text.trim_start_matches(['-', '−']);
    let mark = digits
        .chars()
        .find(|c| !c.is_ascii_digit())
        .filter(|c| ",.'’ \u{a0}\u{202f}".contains(*c))?;
    let whole = digits.split(|c| c != mark && ",.".contains(c)).next()?;
    let mut groups = whole.split(mark).enumerate();
    let is_group =
        |(at, group): (usize, &str)| group.len() == 3 || (at == 0 && (1..3).contains(&group.len()));
    (groups.all(is_group) && !digits[whole.len()..].contains(mark)).then(|| text.replace(mark, ""))
}

#[inline]
pub(crate) fn coordinate(column: &str, text: &str) -> Result<Option<f64>, Rejection> {
    number(text)
        .filter(|number| !number.is_nan())
        .map_or_else(|| padded_coordinate(column, text), |number| Ok(Some(number)))
}

#[cold]
fn padded_coordinate(column: &str, text: &str) -> Result<Option<f64>, Rejection> {
    let text = text.trim();
    match number(text) {
        _ if text.is_empty() || is_missing(text) => Ok(None),
        Some(number) => Ok(Some(number)),
        None => Err(unparseable(format!(
            "{} in column {} is not a plain number, such as -47.25 or -47,25",
            excerpt(text),
            excerpt(column)
        ))),
    }
}

pub(crate) const SECOND_NAME: &str = "feature_geometry";

/// A name for the geometry that none of these columns has.
pub(crate) fn geometry_name<'a>(taken: impl Iterator<Item = &'a String> + Clone) -> &'static str {
    let mut names = ["geometry", SECOND_NAME].into_iter();
    names
        .find(|name| !taken.clone().any(|taken| taken.eq_ignore_ascii_case(name)))
        .unwrap_or("geoshard_geometry")
}

impl Wkb<'_> {
    /// The geometry, if it passes validation as its GeoJSON would.
    #[inline]
    pub(crate) fn validated(&self) -> Result<Geometry, Rejection> {
        let quick = self.is_regular().then(|| Geometry::try_from(self.to_shape()).ok()).flatten();
        // A shape hides some faults, such as a ring that is not closed, and words others differently.
        quick.map(Ok).unwrap_or_else(|| {
            let mut json = Vec::new();
            self.write_geojson(&mut json);
            Record::parse(&json).map(|record| record.geometry().clone())
        })
    }
}
