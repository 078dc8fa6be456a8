//! One record of a `.shp` file as WKB.

use std::ops::Range;

use super::rings::group;
use crate::wkb::GeometryType;
use crate::wkb::writing::{write_count, write_numbers};

/// A measure below this stands for none.
const NO_MEASURE: f64 = -1e38;

fn take_count(rest: &mut &[u8]) -> Option<usize> {
    Some(u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?) as usize)
}

fn take_numbers(rest: &mut &[u8], count: usize) -> Option<Vec<f64>> {
    Some(
        rest.split_off(..count.checked_mul(8)?)?
            .as_chunks()
            .0
            .iter()
            .map(|bytes| f64::from_le_bytes(*bytes))
            .collect(),
    )
}

/// A null shape adds nothing. It is `None` for one that is damaged, or of no simple type.
pub(super) fn write(mut rest: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let rest = &mut rest;
    let number = take_count(rest).filter(|&number| number < 30)?;
    let (kind, has_z, may_have_m) = (number % 10, number / 10 == 1, number >= 10);
    if number == 0 {
        return Some(());
    }
    // Every type but a point has a box, and a range before its heights and before its measures.
    let ranged = if kind == 1 { 0 } else { 2 };
    take_numbers(rest, 2 * ranged)?;
    let parts = if matches!(kind, 3 | 5) { take_count(rest)? } else { 0 };
    let count = if kind == 1 { 1 } else { take_count(rest)? };
    let mut starts = (0..parts).map(|_| take_count(rest)).collect::<Option<Vec<_>>>()?;
    starts.push(count);
    let xy = take_numbers(rest, count.checked_mul(2)?).filter(|_| starts.is_sorted())?;
    let mut more = || take_numbers(rest, ranged).and_then(|_| take_numbers(rest, count));
    let heights = if has_z { Some(more()?) } else { None };
    let measures = may_have_m
        .then(more)
        .flatten()
        .filter(|all| all.iter().any(|&measure| measure > NO_MEASURE));

    let open = |code, count, out: &mut Vec<u8>| {
        GeometryType::new(code, has_z, measures.is_some()).open(count, out)
    };
    let points = |span: Range<usize>, out: &mut Vec<u8>| {
        for at in span {
            write_numbers([xy[2 * at], xy[2 * at + 1]], out);
            write_numbers(heights.iter().chain(&measures).map(|numbers| numbers[at]), out);
        }
    };
    let spans = Vec::from_iter(starts.windows(2).map(|pair| pair[0]..pair[1]));
    match kind {
        1 | 8 => {
            (kind == 8).then(|| open(4, count, out));
            for at in 0..count {
                open(1, 1, out);
                points(at..at + 1, out);
            }
        }
        3 => {
            (spans.len() != 1).then(|| open(5, spans.len(), out));
            for span in spans {
                open(2, span.len(), out);
                points(span, out);
            }
        }
        5 => {
            let vertices = xy.as_chunks().0;
            let polygons = group(&Vec::from_iter(spans.iter().map(|span| &vertices[span.clone()])));
            (polygons.len() != 1).then(|| open(6, polygons.len(), out));
            for rings in polygons {
                open(3, rings.len(), out);
                for ring in rings {
                    write_count(spans[ring].len(), out);
                    points(spans[ring].clone(), out);
                }
            }
        }
        _ => return None,
    }
    Some(())
}
