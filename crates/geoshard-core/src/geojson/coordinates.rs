//! The `coordinates` member of each geometry type.

use geo_types::{
    Coord, Geometry as Shape, LineString, MultiLineString, MultiPoint, MultiPolygon, Point, Polygon,
};

use super::object::Type;
use super::scanner::{Scan, Scanner};
use crate::rejection::spell;
use crate::{Rejection, RejectionKind};

#[inline(always)]
pub(super) fn read(scanner: &mut Scanner<'_>, kind: Type) -> Scan<Shape> {
    match kind {
        Type::Point => Ok(match position(scanner)? {
            Some(coord) => Shape::Point(Point(coord)),
            // `geo_types` has no empty point.
            None => Shape::MultiPoint(MultiPoint(Vec::new())),
        }),
        other => read_nested(scanner, other),
    }
}

fn read_nested(scanner: &mut Scanner<'_>, kind: Type) -> Scan<Shape> {
    Ok(match kind {
        Type::MultiPoint => Shape::MultiPoint(line(scanner)?.into_iter().collect()),
        Type::LineString => Shape::LineString(line(scanner)?),
        Type::MultiLineString => {
            Shape::MultiLineString(MultiLineString(list(scanner, "an array of lines", line)?))
        }
        Type::Polygon => Shape::Polygon(polygon(scanner)?),
        _ => Shape::MultiPolygon(MultiPolygon(list(scanner, "an array of polygons", polygon)?)),
    })
}

pub(super) fn list<T>(
    scanner: &mut Scanner<'_>,
    wanted: &str,
    read_item: impl Fn(&mut Scanner<'_>) -> Scan<T>,
) -> Scan<Vec<T>> {
    let mut items = Vec::new();
    scanner.elements(wanted, |scanner| read_item(scanner).map(|item| items.push(item)))?;
    Ok(items)
}

fn polygon(scanner: &mut Scanner<'_>) -> Scan<Polygon> {
    let (mut shell, mut holes) = (None, Vec::new());
    scanner.elements("an array of rings", |scanner| {
        let ring = line(scanner)?;
        // `Polygon::new` would close it, and that is a repair.
        if !ring.is_closed() {
            return Err(Rejection::invalid("ring is not closed", ring.0[0]));
        }
        match shell {
            None => shell = Some(ring),
            Some(_) => holes.push(ring),
        }
        Ok(())
    })?;
    Ok(Polygon::new(shell.unwrap_or(LineString(Vec::new())), holes))
}

fn line(scanner: &mut Scanner<'_>) -> Scan<LineString> {
    let mut coords = Vec::with_capacity(16);
    scanner.elements("an array of positions", |scanner| {
        let coord = position(scanner)?;
        coords.push(coord.ok_or_else(|| Rejection::unparseable("a position is empty"))?);
        Ok(())
    })?;
    Ok(LineString(coords))
}

/// The longitude and latitude of a position, or `None` for `[]`.
#[inline(always)]
fn position(scanner: &mut Scanner<'_>) -> Scan<Option<Coord>> {
    scanner.expect(b'[', "a position such as [longitude, latitude]")?;
    if scanner.eat(b']') {
        return Ok(None);
    }
    let x = ordinate(scanner)?;
    scanner.expect(b',', "a comma and a latitude")?;
    let coord = Coord { x, y: ordinate(scanner)? };
    if !scanner.eat(b']') {
        skip_z_and_m(scanner, coord)?;
    }
    Ok(Some(coord))
}

fn skip_z_and_m(scanner: &mut Scanner<'_>, coord: Coord) -> Scan<()> {
    for _ in 0..2 {
        if scanner.eat(b',') && !ordinate(scanner)?.is_finite() {
            let reason =
                format!("the Z or M of coordinate {} is not finite", spell(coord.x, coord.y));
            return Err(Rejection::new(RejectionKind::NotFinite, reason));
        }
    }
    scanner.expect(b']', "the end of a position of two to four numbers")
}

#[inline(always)]
fn ordinate(scanner: &mut Scanner<'_>) -> Scan<f64> {
    scanner.number().map_or_else(|| not_a_number(scanner), Ok)
}

/// Python writes these words, though they are not JSON. Validation rejects them by their real cause.
#[cold]
fn not_a_number(scanner: &mut Scanner<'_>) -> Scan<f64> {
    [("NaN", f64::NAN), ("Infinity", f64::INFINITY), ("-Infinity", f64::NEG_INFINITY)]
        .into_iter()
        .find_map(|(word, value)| scanner.eat_word(word).then_some(value))
        .ok_or_else(|| match scanner.peek() {
            b'"' => scanner.unexpected("a number without quotes"),
            _ => scanner.unexpected("a number"),
        })
}
