//! Features and geometry objects, with their members in any order.

use geo_types::{Geometry as Shape, GeometryCollection};

use super::coordinates::{self, list};
use super::crs::check_geojson_crs;
use super::scanner::{Scan, Scanner};
use crate::Rejection;
use crate::rejection::excerpt;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Type {
    Feature,
    Point,
    MultiPoint,
    LineString,
    MultiLineString,
    Polygon,
    MultiPolygon,
    GeometryCollection,
}

impl Type {
    #[inline(always)]
    fn read(scanner: &mut Scanner<'_>) -> Scan<Self> {
        // The usual spellings are matched in place, which spares a search for the closing quote.
        if scanner.eat_word("\"Feature\"") {
            Ok(Self::Feature)
        } else if scanner.eat_word("\"Point\"") {
            Ok(Self::Point)
        } else {
            Self::read_any(scanner)
        }
    }

    fn read_any(scanner: &mut Scanner<'_>) -> Scan<Self> {
        Ok(match &*scanner.string()? {
            "Feature" => Self::Feature,
            "Point" => Self::Point,
            "MultiPoint" => Self::MultiPoint,
            "LineString" => Self::LineString,
            "MultiLineString" => Self::MultiLineString,
            "Polygon" => Self::Polygon,
            "MultiPolygon" => Self::MultiPolygon,
            "GeometryCollection" => Self::GeometryCollection,
            other => return Err(unknown_type(other)),
        })
    }

    /// The member that holds this type's geometry, as an index into `BODIES`.
    fn body(self) -> usize {
        match self {
            Self::Feature => 0,
            Self::GeometryCollection => 1,
            _ => 2,
        }
    }
}

const BODIES: [&str; 3] = ["geometry", "geometries", "coordinates"];

enum Member {
    Type,
    /// An index into `BODIES`.
    Body(usize),
    Properties,
    /// One that has been checked and passed.
    Other,
}

impl Member {
    #[inline(always)]
    fn read(scanner: &mut Scanner<'_>) -> Scan<Self> {
        if scanner.eat_word("\"type\":") {
            Ok(Self::Type)
        } else if scanner.eat_word("\"geometry\":") {
            Ok(Self::Body(0))
        } else if scanner.eat_word("\"coordinates\":") {
            Ok(Self::Body(2))
        } else if scanner.eat_word("\"properties\":") {
            Ok(Self::Properties)
        } else {
            Self::read_any(scanner)
        }
    }

    fn read_any(scanner: &mut Scanner<'_>) -> Scan<Self> {
        let name = scanner.name()?;
        match (&*name, BODIES.iter().position(|body| *body == name)) {
            (_, Some(body)) => Ok(Self::Body(body)),
            ("type", _) => Ok(Self::Type),
            ("properties", _) => Ok(Self::Properties),
            _ => check_other_member(scanner, &name).map(|()| Self::Other),
        }
    }
}

/// The geometry of a whole record, or `None` where it is null.
#[inline]
pub(super) fn read_record(scanner: &mut Scanner<'_>) -> Scan<Option<Shape>> {
    let mut shape = None;
    read_object(scanner, true, &mut shape)?;
    scanner.expect_end()?;
    Ok(shape)
}

fn read_object(scanner: &mut Scanner<'_>, outermost: bool, shape: &mut Option<Shape>) -> Scan<()> {
    let mut kind: Option<Type> = None;
    let mut has_body = false;
    // A body that comes before `type` is read again once the type is known.
    let mut early: Vec<(usize, Scanner<'_>)> = Vec::new();
    scanner.members(|scanner| {
        let body = match Member::read(scanner)? {
            Member::Type if kind.is_some() => return Err(repeated("type")),
            Member::Type => return Type::read(scanner).map(|found| kind = Some(found)),
            Member::Body(body) => body,
            Member::Properties if matches!(scanner.peek(), b'{' | b'n') => {
                return scanner.skip_value();
            }
            Member::Properties => {
                return Err(scanner.unexpected("an object or null as \"properties\""));
            }
            Member::Other => return Ok(()),
        };
        let name = BODIES[body];
        if early.iter().any(|(seen, _)| *seen == body) {
            return Err(repeated(name));
        }
        match kind {
            Some(kind) if kind.body() == body => {
                if std::mem::replace(&mut has_body, true) {
                    return Err(repeated(name));
                }
                read_body(scanner, kind, outermost, shape)
            }
            Some(_) => scanner.skip_value(),
            None => {
                early.push((body, scanner.clone()));
                scanner.skip_value()
            }
        }
    })?;
    if has_body {
        return Ok(());
    }
    // Events often have a `geometry` and no `type`.
    let assumed = kind.unwrap_or(Type::Feature);
    match early.iter_mut().find(|(body, _)| *body == assumed.body()) {
        Some((_, scanner)) => read_body(scanner, assumed, outermost, shape),
        None => Err(Rejection::unparseable(match kind {
            Some(kind) => format!("the {kind:?} has no \"{}\" member", BODIES[kind.body()]),
            None => "not GeoJSON: the object has no \"type\" member".to_owned(),
        })),
    }
}

#[inline(always)]
fn read_body(
    scanner: &mut Scanner<'_>,
    kind: Type,
    outermost: bool,
    shape: &mut Option<Shape>,
) -> Scan<()> {
    match kind {
        Type::Feature if !outermost => {
            return Err(Rejection::unparseable("a Feature stands where a geometry should"));
        }
        Type::Feature if scanner.eat_word("null") => {}
        Type::Feature => read_object(scanner, false, shape)?,
        Type::GeometryCollection => {
            let members = list(scanner, "an array of geometries", |scanner| {
                let mut member = None;
                read_object(scanner, false, &mut member).map(|()| member)
            })?;
            let members = members.into_iter().flatten().collect();
            *shape = Some(Shape::GeometryCollection(GeometryCollection(members)));
        }
        _ => *shape = Some(coordinates::read(scanner, kind)?),
    }
    Ok(())
}

fn check_other_member(scanner: &mut Scanner<'_>, name: &str) -> Scan<()> {
    match (name, scanner.peek()) {
        (_, b'n') | ("id", b'"' | b'-' | b'0'..=b'9') => scanner.skip_value(),
        ("id", _) => Err(scanner.unexpected("a string or a number as \"id\"")),
        ("crs", _) => check_geojson_crs(scanner.raw_value()?),
        ("bbox", _) => check_bbox(scanner),
        _ => scanner.skip_value(),
    }
}

fn check_bbox(scanner: &mut Scanner<'_>) -> Scan<()> {
    let mut count = 0;
    scanner.elements("an array as \"bbox\"", |scanner| {
        count += 1;
        scanner.number().map(drop).ok_or_else(|| scanner.unexpected("a number in \"bbox\""))
    })?;
    match count {
        4 | 6 | 8 => Ok(()),
        _ => Err(Rejection::unparseable(format!("\"bbox\" has {count} numbers, not 4 or 6"))),
    }
}

#[cold]
fn repeated(name: &str) -> Rejection {
    Rejection::unparseable(format!("the member \"{name}\" is given twice"))
}

#[cold]
fn unknown_type(name: &str) -> Rejection {
    Rejection::unparseable(match name {
        "FeatureCollection" => {
            "this FeatureCollection has no \"features\" array, or stands inside an array, another object or a message"
                .to_owned()
        }
        _ => format!(
            "{} is not a GeoJSON type; they are spelled like Feature and MultiPolygon",
            excerpt(name)
        ),
    })
}
