//! One contract for every grid.

use geoshard_core::Grid;

use crate::{GRIDS, anywhere, at};

#[test]
fn each_grid_has_its_usual_spelling() {
    let spell =
        |grid: Grid, resolution| grid.cell(at(-122.4194, 37.7749), resolution).unwrap().to_string();
    assert_eq!(spell(Grid::H3, 6), "86283082fffffff");
    assert_eq!(spell(Grid::S2, 10), "808581");
    assert_eq!(spell(Grid::Quadkey, 12), "023010203333");
    assert_eq!(spell(Grid::Geohash, 7), "9q8yyk8");
}

#[test]
fn cells_round_trip_through_their_spelling_and_their_centre() {
    let mut rng = fastrand::Rng::with_seed(1);
    for grid in GRIDS {
        for _ in 0..5000 {
            let resolution = rng.u8(grid.resolutions());
            let cell = grid.cell(anywhere(&mut rng), resolution).unwrap();
            assert_eq!(grid.parse_cell(&cell.to_string()), Ok(cell));
            assert_eq!(grid.cell(cell.center(), resolution), Ok(cell));
        }
    }
}

#[test]
fn keys_roll_up_and_never_down() {
    let mut rng = fastrand::Rng::with_seed(2);
    for grid in GRIDS {
        for _ in 0..5000 {
            let (point, fine) = (anywhere(&mut rng), rng.u8(grid.resolutions()));
            let coarse = rng.u8(*grid.resolutions().start()..=fine);
            let cell = grid.cell(point, fine).unwrap();
            let expected = match grid {
                Grid::H3 => {
                    let index: h3o::CellIndex = cell.to_string().parse().unwrap();
                    index.parent(coarse.try_into().unwrap()).unwrap().to_string()
                }
                _ => grid.cell(point, coarse).unwrap().to_string(),
            };
            assert_eq!(cell.coarsen(coarse).unwrap().to_string(), expected);
            assert!(cell.coarsen(fine + 1).is_err());
        }
    }
}

#[test]
fn text_that_names_no_cell_is_refused() {
    for grid in GRIDS {
        for text in ["", " ", "é", "+1", "-", "a b", &"0".repeat(31), &"f".repeat(300)] {
            assert!(grid.parse_cell(text).is_err(), "{grid} {text:?}");
        }
    }
    assert!(Grid::H3.parse_cell("81087ffffffffff").is_err(), "a pentagon has no child 1");
    assert!(Grid::S2.parse_cell("d").is_err(), "there is no seventh face");
}

#[test]
fn the_far_edges_do_not_wrap() {
    let corner = at(180.000_000_000_000_06, 90.0);
    assert_eq!(Grid::Geohash.cell(corner, 4).unwrap().to_string(), "zzzz");
    assert_eq!(Grid::Quadkey.cell(corner, 4).unwrap().to_string(), "1111");
    assert_eq!(Grid::Quadkey.cell(at(-180.0, -90.0), 4).unwrap().to_string(), "2222");
    assert_eq!(Grid::Geohash.cell(at(-1e-300, -1e-300), 4).unwrap().to_string(), "7zzz");
}
