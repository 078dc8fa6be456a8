//! Puts vertices in the order of the sweep.

use std::cmp::Ordering;

use geo_types::Coord;

/// A coordinate and its number among the rings' vertices.
pub(super) type Vertex = (Coord, u32);

/// With fewer vertices, slicing costs more than it saves.
const FEWEST_TO_SLICE: usize = 256;

/// West to east, then south to north. Equal points keep their order.
pub(super) fn in_sweep_order(coords: &[Coord]) -> Vec<Vertex> {
    let mut vertices: Vec<Vertex> = coords.iter().copied().zip(0..).collect();
    if coords.len() < FEWEST_TO_SLICE {
        sort(&mut vertices);
        return vertices;
    }
    // A counting sort into north-south slices. Rounding keeps order, so only each slice is left to sort.
    let (west, east) = coords
        .iter()
        .fold((f64::MAX, f64::MIN), |(west, east), coord| (west.min(coord.x), east.max(coord.x)));
    let count = coords.len() / 2;
    let scale = (count as f64 / (east - west)).min(f64::MAX);
    let slice_of =
        |coord: &Coord| (((coord.x - west) * scale) as u32).min(count as u32 - 1) as usize;
    let mut next = vec![0u32; count];
    coords.iter().for_each(|coord| next[slice_of(coord)] += 1);
    next.iter_mut().fold(0, |start, size| start + std::mem::replace(size, start));
    for (coord, number) in coords.iter().zip(0..) {
        let place = &mut next[slice_of(coord)];
        vertices[*place as usize] = (*coord, number);
        *place += 1;
    }
    let mut start = 0;
    for end in next {
        sort(&mut vertices[std::mem::replace(&mut start, end as usize)..end as usize]);
    }
    vertices
}

/// The stable sort merges the long monotone runs that real rings have.
#[inline]
fn sort(vertices: &mut [Vertex]) {
    vertices
        .sort_by(|(a, _), (b, _)| (a.x, a.y).partial_cmp(&(b.x, b.y)).unwrap_or(Ordering::Equal));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slicing_equals_one_sort() {
        let mut rng = fastrand::Rng::with_seed(3);
        for width in [0.0, 1e-320, 1e-9, 1.0, 360.0] {
            let mut step = |steps: i32| f64::from(rng.i32(-steps..steps)) / f64::from(steps);
            let coords: Vec<Coord> =
                (0..5000).map(|_| Coord { x: step(900) * width, y: step(3) }).collect();
            let mut plain: Vec<Vertex> = coords.iter().copied().zip(0..).collect();
            sort(&mut plain);
            assert_eq!(in_sweep_order(&coords), plain);
        }
    }
}
