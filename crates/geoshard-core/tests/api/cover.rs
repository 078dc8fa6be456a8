use std::collections::BTreeSet;

use geo_types::{Coord, Geometry as Shape, LineString, Rect, Triangle};
use geoshard_core::{Cell, Cover, Geometry, Grid, RejectionKind};
use wkt::TryFromWkt;

use crate::{GRIDS, anywhere, at};

fn cover(grid: Grid, resolution: u8, shape: impl Into<Shape>) -> Vec<Cell> {
    Cover::new(grid, resolution).unwrap().cells(&Geometry::try_from(shape.into()).unwrap()).unwrap()
}

/// About how many degrees a cell is across.
fn width(grid: Grid, resolution: u8) -> f64 {
    let (coarsest, ratio) = match grid {
        Grid::H3 => (20.0, 7f64.sqrt()),
        Grid::S2 => (90.0, 2.0),
        Grid::Quadkey => (360.0, 2.0),
        _ => (256.0, 32f64.sqrt()),
    };
    coarsest / ratio.powi(resolution.into())
}

#[test]
fn no_point_of_a_line_or_a_triangle_is_missed_and_few_cells_are_spare() {
    let mut rng = fastrand::Rng::with_seed(1);
    let pentagons: Vec<h3o::LatLng> = h3o::Resolution::Zero.pentagons().map(Into::into).collect();
    for grid in GRIDS {
        let (mut listed, mut hit) = (0, 0);
        for round in 0..600 {
            let resolution = rng.u8(*grid.resolutions().start()..grid.resolutions().end() - 2);
            let pentagon = pentagons[round % 12];
            let origin = if round % 5 == 0 {
                at(pentagon.lng(), pentagon.lat())
            } else {
                anywhere(&mut rng)
            };
            let size = width(grid, resolution) * 10f64.powf(rng.f64() * 2.6 - 2.0);
            let [a, b, c] = [(); 3].map(|()| Coord {
                x: (origin.lon() + (rng.f64() - 0.5) * size).clamp(-180.0, 180.0),
                y: (origin.lat() + (rng.f64() - 0.5) * size).clamp(-90.0, 90.0),
            });
            let filled = round % 2 == 0;
            let shape: Shape =
                if filled { Triangle::new(a, b, c).into() } else { LineString(vec![a, b]).into() };
            let Ok(geometry) = Geometry::try_from(shape) else { continue };
            let cells = Cover::new(grid, resolution).unwrap().cells(&geometry).unwrap();
            let mut met = BTreeSet::new();
            for step in 0..=1500 {
                let along = a + (b - a) * (f64::from(step) / 1500.0);
                let point =
                    if filled && step % 3 > 0 { along + (c - along) * rng.f64() } else { along };
                met.insert(grid.cell(at(point.x, point.y), resolution).unwrap());
            }
            let missed = met.iter().find(|cell| cells.binary_search(cell).is_err());
            assert_eq!(missed, None, "{geometry:?} at {resolution}");
            (listed, hit) = (listed + cells.len(), hit + met.len());
        }
        assert!(listed as f64 <= 1.2 * hit as f64, "{grid}: {listed} listed, {hit} met");
    }
}

#[test]
fn a_world_wide_box_has_every_cell() {
    let world = Rect::new((-180.0, -90.0), (180.0, 90.0));
    let counts = GRIDS.map(|grid| cover(grid, 2, world).len());
    assert_eq!(counts, [5882, 96, 16, 1024]);
}

#[test]
fn a_polar_cap_has_the_pole_and_nothing_far_from_it() {
    for grid in GRIDS {
        let cells = cover(grid, 3, Rect::new((-180.0, 80.0), (180.0, 90.0)));
        assert!(cells.contains(&grid.cell(at(17.0, 90.0), 3).unwrap()));
        assert!(cells.iter().all(|cell| cell.center().lat() > 60.0), "{grid}");
    }
}

#[test]
fn a_hole_is_left_out_but_overlapping_members_are_not() {
    let ring = "(0 0,9 0,9 9,0 9,0 0)";
    let holed = Shape::try_from_wkt_str(&format!("POLYGON({ring},(2 2,7 2,7 7,2 7,2 2))")).unwrap();
    let twice =
        Shape::try_from_wkt_str(&format!("GEOMETRYCOLLECTION(POLYGON({ring}),POLYGON({ring}))"))
            .unwrap();
    let middle = Grid::H3.cell(at(4.5, 4.5), 4).unwrap();
    assert!(!cover(Grid::H3, 4, holed).contains(&middle));
    assert!(cover(Grid::H3, 4, twice).contains(&middle));
}

#[test]
fn a_covering_past_the_limit_rejects_the_record() {
    let world = Geometry::try_from(Shape::from(Rect::new((-180.0, -90.0), (180.0, 90.0)))).unwrap();
    for grid in GRIDS {
        let refused = Cover::new(grid, 9.max(grid.default_resolution())).unwrap().cells(&world);
        assert_eq!(refused.unwrap_err().kind(), RejectionKind::Limit);
    }
}
