//! The fast path from GeoJSON text to WKB, for a geometry in two dimensions with only `type` and then
//! `coordinates`. Any other goes through a tree of values.

use geoshard_core::Scanner;

/// By their code in WKB, from 1.
const TYPES: [&str; 6] = [
    "\"Point\"",
    "\"LineString\"",
    "\"Polygon\"",
    "\"MultiPoint\"",
    "\"MultiLineString\"",
    "\"MultiPolygon\"",
];

/// After `None`, the scanner stands anywhere in the geometry, and `out` may have some of it.
#[inline]
pub(super) fn write(scanner: &mut Scanner<'_>, out: &mut Vec<u8>) -> Option<()> {
    (scanner.eat(b'{') && scanner.eat_word("\"type\":")).then_some(())?;
    let code = TYPES.iter().position(|name| scanner.eat_word(name))? as u8 + 1;
    (scanner.eat(b',') && scanner.eat_word("\"coordinates\":")).then_some(())?;
    coordinates(code, scanner, out)?;
    scanner.eat(b'}').then_some(())
}

fn coordinates(code: u8, scanner: &mut Scanner<'_>, out: &mut Vec<u8>) -> Option<()> {
    out.extend_from_slice(&[1, code, 0, 0, 0]);
    match code {
        1 => position(scanner, out),
        2 => list(scanner, out, position),
        3 => list(scanner, out, |scanner, out| list(scanner, out, position)),
        multi => list(scanner, out, |scanner, out| coordinates(multi - 3, scanner, out)),
    }
}

#[inline]
fn position(scanner: &mut Scanner<'_>, out: &mut Vec<u8>) -> Option<()> {
    for before in *b"[," {
        scanner.eat(before).then_some(())?;
        let number = scanner.number().filter(|number| number.is_finite())?;
        out.extend_from_slice(&number.to_le_bytes());
    }
    scanner.eat(b']').then_some(())
}

fn list(
    scanner: &mut Scanner<'_>,
    out: &mut Vec<u8>,
    item: impl Fn(&mut Scanner<'_>, &mut Vec<u8>) -> Option<()>,
) -> Option<()> {
    let (start, mut count) = (out.len(), 0u32);
    out.extend_from_slice(&[0; 4]);
    scanner.eat(b'[').then_some(())?;
    while !scanner.eat(b']') {
        (count == 0 || scanner.eat(b',')).then_some(())?;
        item(scanner, out)?;
        count += 1;
    }
    out[start..start + 4].copy_from_slice(&count.to_le_bytes());
    Some(())
}
