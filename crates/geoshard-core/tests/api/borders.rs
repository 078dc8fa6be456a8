//! Territories, halos and overlaps, against the plain routing of points.

use std::collections::BTreeSet;
use std::f64::consts::TAU;
use std::sync::Arc;

use fastrand::Rng;
use geo::{Area, BoundingRect, Intersects};
use geo_types::{LineString, MultiPolygon, Point, Polygon, Rect};
use geoshard_core::{
    Areas, BorderError, Borders, Cell, FieldKey, Geometry, Grid, Halo, Keyless, LonLat, Plan,
    PlanOptions, Spread, Territory, TerritoryOptions, Window,
};
use serde_json::{Value, json};

use crate::{GRIDS, anywhere, at};

const PARTITIONS: u32 = 40;
const EARTH_METRES: f64 = 6_371_000.0;

/// A city, the antimeridian, both poles, an H3 pentagon, and a corner of S2's cube.
const PLACES: [(f64, f64); 6] = [
    (2.35, 48.85),
    (180.0, -17.0),
    (0.0, 90.0),
    (30.0, -90.0),
    (10.536_199_075_467_67, 64.700_000_127_934_89),
    (45.0, 35.264_389_682_754_654),
];

/// Each plan has its borders within about this many metres of a place.
const SPREAD: f64 = 20_000.0;

fn moved(from: LonLat, bearing: f64, metres: f64) -> LonLat {
    let ((sin_lon, cos_lon), (sin_lat, cos_lat)) =
        (from.lon().to_radians().sin_cos(), from.lat().to_radians().sin_cos());
    let (aside, ahead) = (metres / EARTH_METRES).sin_cos();
    let (east, north) = (aside * bearing.sin(), aside * bearing.cos());
    let (outward, z) = (ahead * cos_lat - north * sin_lat, ahead * sin_lat + north * cos_lat);
    let (x, y) = (outward * cos_lon - east * sin_lon, outward * sin_lon + east * cos_lon);
    at(y.atan2(x).to_degrees(), z.atan2(x.hypot(y)).to_degrees())
}

/// Its distance is spread evenly, so many are close by.
fn near(rng: &mut Rng, place: LonLat, metres: f64) -> LonLat {
    moved(place, TAU * rng.f64(), metres * rng.f64())
}

/// The partitions of a point, under every salt.
fn routes(plan: &Plan, point: LonLat) -> BTreeSet<u32> {
    let route = |salt| plan.route_anchor(point, || salt).unwrap();
    let salts = if route(0).key().as_str().contains('#') { 3 } else { 1 };
    (0..salts).map(|salt| route(salt).partition()).collect()
}

/// The partitions of points in a disc, on some rings out to its rim.
fn sampled(plan: &Plan, center: LonLat, metres: f64, rings: u32) -> BTreeSet<u32> {
    let points = (0..=rings).flat_map(|ring| {
        let steps = 1 + 12 * ring;
        let radius = metres * f64::from(ring) / f64::from(rings);
        (0..steps).map(move |step| moved(center, TAU * f64::from(step) / f64::from(steps), radius))
    });
    points.flat_map(|point| routes(plan, point)).collect()
}

fn plan_of(grid: Grid, resolution: u8, assign: &Value) -> Plan {
    let file = json!({
        "format": "geoshard-plan", "version": 1, "partitions": PARTITIONS, "anchor": "surface",
        "grid": grid.name(), "resolution": resolution, "ordering": "key", "assign": assign,
    });
    Plan::from_json(&file.to_string()).unwrap()
}

/// Cuts at cells of three sizes, with pinned and salted cells among them.
fn ranges(rng: &mut Rng, grid: Grid, place: LonLat, levels_finer: u8) -> Plan {
    let (usual, coarsest) = (grid.default_resolution(), *grid.resolutions().start());
    let finest = usual + levels_finer;
    let mut cell = |resolution| grid.cell(near(rng, place, SPREAD), resolution).unwrap();
    let mut starts = Vec::from_iter((0..60).map(|n| cell((usual - 1 + n % 3).min(finest))));
    let pins = BTreeSet::from_iter((0..4).map(|_| cell(finest)));
    let first =
        ["8001fffffffffff", "1", "0", "0"][GRIDS.iter().position(|&own| own == grid).unwrap()];
    starts.push(grid.parse_cell(first).unwrap());
    starts.sort();
    starts.dedup_by_key(|cell| cell.position());
    let mut partition = || rng.u32(..PARTITIONS);
    let range = |from: &Cell| json!({"from": from.to_string(), "partition": partition()});
    let ranges = Vec::from_iter(starts.iter().map(range));
    let pin = |(n, cell): (usize, &Cell)| {
        let partitions = Vec::from_iter((0..1 + n % 2 * 2).map(|_| partition()));
        json!({"cell": cell.to_string(), "partitions": partitions})
    };
    let pinned = Vec::from_iter(pins.iter().enumerate().map(pin));
    let assign =
        json!({"by": "range", "finest_resolution": finest, "ranges": ranges, "pinned": pinned});
    plan_of(grid, coarsest, &assign)
}

/// The place's own cell is refined with a salted part, and another is salted whole.
fn hashed(rng: &mut Rng, grid: Grid, place: LonLat) -> Plan {
    let resolution = grid.default_resolution();
    let finer = resolution + if grid == Grid::Geohash { 1 } else { 2 };
    let name = |point, resolution| grid.cell(point, resolution).unwrap().to_string();
    let (hot, other) = (name(place, resolution), name(near(rng, place, SPREAD), resolution));
    let mut refined =
        vec![json!({"cell": hot, "resolution": finer, "salts": {name(place, finer): 3}})];
    if other != hot {
        refined.push(json!({"cell": other, "resolution": resolution, "salts": {other.clone(): 3}}));
    }
    plan_of(grid, resolution, &json!({"by": "hash", "hash": "sha256", "refined": refined}))
}

fn by_area(shapes: Vec<MultiPolygon>, snap_km: f64) -> Plan {
    let named = shapes.into_iter().enumerate().map(|(n, shape)| (format!("a{n}"), shape));
    let mut options = PlanOptions::default();
    options.partitions = Some(PARTITIONS);
    Plan::by_area(options, Arc::new(Areas::new("name", named.collect(), snap_km).unwrap())).unwrap()
}

/// Tangled polygons that overlap and leave gaps, and stop at the antimeridian.
fn areas(rng: &mut Rng, place: LonLat, snap_km: f64) -> Plan {
    let mut polygon = |corners| {
        let middle = near(rng, place, SPREAD);
        let corner = |_| {
            let own = near(rng, middle, SPREAD / 2.0);
            let wraps = (own.lon() - middle.lon()).abs() > 180.0;
            (if wraps { 180f64.copysign(middle.lon()) } else { own.lon() }, own.lat())
        };
        Polygon::new((0..corners).map(corner).collect(), Vec::new()).into()
    };
    by_area([3, 4, 5, 6, 7, 25].map(&mut polygon).into(), snap_km)
}

/// Every kind of plan round every place, each with its name.
fn cases() -> Vec<(String, Plan, LonLat)> {
    let (rng, mut cases) = (&mut Rng::with_seed(1), Vec::new());
    for place in PLACES.map(|(lon, lat)| at(lon, lat)) {
        let mut add =
            |name: String, plan| cases.push((format!("{name} at {place:?}"), plan, place));
        for grid in GRIDS {
            let deepest = grid.resolutions().end() - grid.default_resolution();
            add(format!("{grid} deep ranges"), ranges(rng, grid, place, deepest));
            add(format!("{grid} shallow ranges"), ranges(rng, grid, place, 1));
            add(format!("{grid} hash"), hashed(rng, grid, place));
        }
        add("areas".to_owned(), areas(rng, place, 0.0));
        add("snapped areas".to_owned(), areas(rng, place, 3.0));
    }
    cases
}

/// How often an answer had a partition that no sampled point had.
#[derive(Default, Debug)]
struct Surplus {
    answers: u32,
    with_several: u32,
    too_many: u32,
}

impl Surplus {
    fn add(&mut self, named: &BTreeSet<u32>, is_too_many: bool) {
        self.answers += 1;
        self.with_several += u32::from(named.len() > 1);
        self.too_many += u32::from(is_too_many);
    }

    #[track_caller]
    fn is_rare(&self) {
        println!("{self:?}");
        assert!(
            self.with_several > self.answers / 5 && self.too_many < self.answers / 50,
            "{self:?}"
        );
    }
}

#[test]
fn a_halo_misses_no_partition_and_seldom_names_one_too_many() {
    let (rng, mut surplus) = (&mut Rng::with_seed(2), Surplus::default());
    for (name, plan, place) in cases() {
        for metres in [300.0, 4000.0] {
            let halo = Halo::new(&plan, metres).unwrap();
            for round in 0..25 {
                let anchor = if round == 0 { place } else { near(rng, place, SPREAD) };
                let own = plan.route_anchor(anchor, || round).unwrap().partition();
                let others = halo.partitions(anchor, own);
                assert!(others.is_sorted() && !others.contains(&own));
                let named = BTreeSet::from_iter(others.into_iter().chain([own]));
                let found = sampled(&plan, anchor, metres, 6);
                assert!(found.is_subset(&named), "{name}, {metres} m from {anchor:?}");
                // Pins that are a metre wide, and the slivers of cells at a pole, escape any sampling.
                let can_tell = !name.contains("deep") && place.lat().abs() < 90.0;
                if can_tell {
                    let is_too_many = named != found
                        && !named.is_subset(&sampled(&plan, anchor, 1.03 * metres, 40));
                    surplus.add(&named, is_too_many);
                }
            }
        }
    }
    surplus.is_rare();
}

#[test]
fn a_halo_finds_a_pin_and_every_salt_however_small() {
    for grid in GRIDS {
        let (place, finest) = (at(2.35, 48.85), *grid.resolutions().end());
        let first = grid.parse_cell(if grid == Grid::H3 { "8001fffffffffff" } else { "0" });
        let first = first.or(grid.parse_cell("1")).unwrap().to_string();
        let pin =
            json!({"cell": grid.cell(place, finest).unwrap().to_string(), "partitions": [4, 7]});
        let ranges = json!([{"from": first, "partition": 1}]);
        let assign =
            json!({"by": "range", "finest_resolution": finest, "ranges": ranges, "pinned": [pin]});
        let halo = Halo::new(&plan_of(grid, 5, &assign), 500.0).unwrap();
        assert_eq!(halo.partitions(place, 7), [1, 4]);
        assert_eq!(halo.partitions(moved(place, 1.0, 499.0), 1), [4, 7]);
        assert_eq!(halo.partitions(moved(place, 1.0, 512.0), 1), [0; 0]);
    }
}

#[test]
fn wide_halos_and_hashes_of_the_largest_cells_miss_nothing_anywhere() {
    let rng = &mut Rng::with_seed(3);
    for (grid, finer) in GRIDS.into_iter().flat_map(|grid| [(grid, 0), (grid, 1), (grid, 3)]) {
        let mut options = PlanOptions::default();
        (options.grid, options.partitions) = (Some(grid), Some(500));
        options.resolution = Some(grid.resolutions().start() + finer);
        let plan = Plan::new(options).unwrap();
        for (metres, rounds) in [(20_000.0, 300), (1_000_000.0, 10)] {
            let halo = Halo::new(&plan, metres).unwrap();
            for anchor in (0..rounds).map(|_| anywhere(rng)) {
                let own = plan.route_anchor(anchor, || 0).unwrap().partition();
                let named =
                    BTreeSet::from_iter(halo.partitions(anchor, own).into_iter().chain([own]));
                assert!(sampled(&plan, anchor, metres, 3).is_subset(&named), "{grid} {anchor:?}");
            }
        }
    }
}

#[test]
fn a_border_that_two_areas_share_has_no_gap_in_it() {
    let border = Vec::from_iter((0..=200).map(|n| (0.01 * f64::from(n % 3), 0.005 * f64::from(n))));
    let side = |lon| {
        let ring = border.iter().copied().chain([(lon, 1.0), (lon, 0.0)]);
        Polygon::new(ring.collect(), Vec::new()).into()
    };
    for snap_km in [0.0, 20.0] {
        let plan = by_area(vec![side(-1.0), side(1.0)], snap_km);
        let [west, east, outside] = [-0.5, 0.5, 9.0].map(|lon| routes(&plan, at(lon, 0.5)));
        assert!(west != outside && east != outside && west != east);
        let across = Window::new(-0.2, 0.2, 0.2, 0.8).unwrap();
        let both = Vec::from_iter(west.union(&east).copied());
        assert_eq!(Borders::new(&plan).unwrap().partitions_in(across), both);
        let others =
            Halo::new(&plan, 5000.0).unwrap().partitions(at(-0.001, 0.5), *west.first().unwrap());
        assert_eq!(others, Vec::from_iter(east));
    }
}

/// A window round a point, which may cross the antimeridian, and a way to place points in it.
fn window_round(middle: LonLat, metres: f64) -> (Window, impl Fn(f64, f64) -> LonLat) {
    let up = (metres / EARTH_METRES).to_degrees();
    let across = (up / middle.lat().to_radians().cos()).min(170.0);
    let (south, north) = ((middle.lat() - up).max(-90.0), (middle.lat() + up).min(90.0));
    let place = move |x: f64, y: f64| {
        let lon = middle.lon() + across * (2.0 * x - 1.0);
        let lon = if lon.abs() > 180.0 { lon - 360f64.copysign(lon) } else { lon };
        at(lon, (south + (north - south) * y).clamp(south, north))
    };
    (Window::new(place(0.0, 0.0).lon(), south, place(1.0, 0.0).lon(), north).unwrap(), place)
}

fn shares(steps: u32) -> impl Iterator<Item = (f64, f64)> {
    let share = move |step| f64::from(step) / f64::from(steps);
    (0..=steps).flat_map(move |x| (0..=steps).map(move |y| (share(x), share(y))))
}

#[test]
fn windows_and_shapes_miss_no_partition_and_seldom_name_one_too_many() {
    let (rng, mut surplus) = (&mut Rng::with_seed(4), Surplus::default());
    for (name, plan, place) in cases() {
        let borders = Borders::new(&plan).unwrap();
        let found = |points: &mut dyn Iterator<Item = LonLat>| {
            BTreeSet::from_iter(points.flat_map(|point| routes(&plan, point)))
        };
        for metres in [0.0, 500.0, 2000.0, 2000.0, 6000.0] {
            let middle = near(rng, place, SPREAD);
            assert!(borders.partitions_for(&middle.into()).iter().eq(&routes(&plan, middle)));
            let (window, in_window) = window_round(middle, metres);
            // A triangle, and its outline as a line.
            let [a, b, c] = [(0.5, 0.1), (0.9, 0.5), (0.6, 0.9)]
                .map(|(x, y)| in_window(x, y))
                .map(|own| Point::new(own.lon(), own.lat()));
            let in_triangle = |x: f64, y: f64| {
                let point = a + (b - a) * x + (c - b) * x * y;
                at(point.x(), point.y())
            };
            let on_line = |x: f64, y: f64| in_triangle(x + (y - x) / 16.0, 0.0);
            let of_shape = |shape: geo_types::Geometry| {
                let is_small = shape.bounding_rect()?.width() < 180.0;
                Geometry::try_from(shape)
                    .ok()
                    .filter(|_| is_small)
                    .map(|own| borders.partitions_for(&own))
            };
            let answers: [(_, &dyn Fn(f64, f64) -> LonLat); 3] = [
                (Some(borders.partitions_in(window)), &in_window),
                (of_shape(Polygon::new(vec![a, b, c].into(), Vec::new()).into()), &in_triangle),
                (of_shape(LineString::from(vec![a, b]).into()), &on_line),
            ];
            for (named, place_in) in answers {
                let Some(named) = named.map(BTreeSet::from_iter) else { continue };
                let sampled = |steps| found(&mut shares(steps).map(|(x, y)| place_in(x, y)));
                assert!(sampled(15).is_subset(&named), "{name}: {window:?}");
                if !name.contains("deep") && place.lat().abs() < 90.0 {
                    surplus.add(&named, named != sampled(15) && named != sampled(150));
                }
            }
        }
    }
    surplus.is_rare();
}

fn drawn(
    plan: &Plan,
    clip: Option<Window>,
    tolerance_m: Option<f64>,
) -> Result<Territory, BorderError> {
    let mut options = TerritoryOptions::default();
    (options.clip, options.tolerance_m) = (clip, tolerance_m);
    Borders::new(plan)?.territory(&options)
}

/// Gives how many of the points are in a shape of another partition than theirs.
fn check_territory(name: &str, plan: &Plan, territory: &Territory, points: &[LonLat]) -> usize {
    let (shapes, tolerance) = (territory.shapes(), territory.tolerance_m());
    assert_eq!(shapes.len(), plan.partitions() as usize);
    for shape in shapes.iter().filter(|shape| !shape.0.is_empty()) {
        let valid = Geometry::try_from(geo_types::Geometry::from(shape.clone()));
        assert!(
            valid.is_ok() && shape.iter().all(|own| own.signed_area() > 0.0),
            "{name}: {valid:?}"
        );
    }
    let parts = (0..).zip(shapes).flat_map(|(n, shape)| shape.iter().map(move |own| (n, own)));
    let parts: Vec<(u32, Rect, _)> =
        parts.map(|(n, own)| (n, own.bounding_rect().unwrap(), own)).collect();
    let halo = Halo::new(plan, tolerance.max(0.001)).unwrap();
    let is_astray = |point: &&LonLat| {
        let spot = Point::new(point.lon(), point.lat());
        let holding =
            parts.iter().filter(|(_, rect, own)| rect.intersects(&spot) && own.intersects(&spot));
        let (holding, own) =
            (BTreeSet::from_iter(holding.map(|part| part.0)), routes(plan, **point));
        assert!(!holding.is_empty(), "{name}: {point:?} is in no shape");
        let first = *own.first().unwrap();
        let within =
            BTreeSet::from_iter(halo.partitions(**point, first).into_iter().chain([first]));
        assert!(
            holding.is_subset(&within),
            "{name}: {point:?} is past the tolerance of {tolerance} m"
        );
        !own.is_subset(&holding)
    };
    points.iter().filter(is_astray).count()
}

#[test]
fn territories_are_valid_and_within_their_tolerance() {
    let rng = &mut Rng::with_seed(5);
    for (name, plan, place) in cases() {
        let (window, in_window) = window_round(place, SPREAD);
        let territory = drawn(&plan, Some(window), Some(300.0)).unwrap();
        let points = Vec::from_iter((0..500).map(|_| in_window(rng.f64(), rng.f64())));
        let astray = check_territory(&name, &plan, &territory, &points);
        match plan.has_cells() && matches!(plan.grid(), Grid::Quadkey | Grid::Geohash) {
            true => assert_eq!((territory.tolerance_m(), astray), (0.0, 0), "{name}"),
            false => assert!(territory.tolerance_m() <= 300.0 && astray <= 50, "{name}: {astray}"),
        }
    }
}

#[test]
fn territories_tile_the_earth_and_follow_a_citys_small_cells() {
    let (rng, city) = (&mut Rng::with_seed(6), at(2.35, 48.85));
    for grid in GRIDS {
        let mut coarse = PlanOptions::default();
        (coarse.grid, coarse.resolution) = (Some(grid), Some(1));
        for plan in [ranges(rng, grid, city, 5), Plan::new(coarse).unwrap()] {
            let territory = drawn(&plan, None, Some(50_000.0)).unwrap();
            let area: f64 = territory.shapes().iter().map(Area::unsigned_area).sum();
            assert!((area - 360.0 * 180.0).abs() < 1e-4, "{grid}: {area}");
            let points = (0..400).map(|n| near(rng, city, if n % 2 == 0 { 2e7 } else { SPREAD }));
            let astray = check_territory(grid.name(), &plan, &territory, &Vec::from_iter(points));
            assert!(astray <= 12, "{grid}: {astray}");
        }
    }
}

#[test]
fn what_has_no_territory_or_cannot_be_drawn_is_refused() {
    let (usual, key) =
        (PlanOptions::default(), FieldKey::new(vec!["tenant".into()], Spread::None).unwrap());
    for plan in [Plan::keyless(usual, Keyless::Random), Plan::by_field_hash(usual, key)] {
        let plan = plan.unwrap();
        assert!(matches!(Borders::new(&plan), Err(BorderError::NoPlace { .. })));
        assert!(matches!(Halo::new(&plan, 5.0), Err(BorderError::NoPlace { .. })));
    }
    for metres in [0.0, -1.0, f64::NAN, 2e6] {
        assert!(matches!(Halo::new(&Plan::default(), metres), Err(BorderError::Distance { .. })));
    }
    assert!(matches!(drawn(&Plan::default(), None, None), Err(BorderError::TooManyCells { .. })));
    let plan = ranges(&mut Rng::with_seed(7), Grid::H3, at(0.0, 0.0), 3);
    assert_eq!(drawn(&plan, None, Some(1.0)), Err(BorderError::TooFine { metres: 1.0 }));
    assert_eq!(drawn(&plan, None, Some(0.0)), Err(BorderError::Tolerance { metres: 0.0 }));
    assert_eq!(
        drawn(&plan, Window::new(1.0, 2.0, 1.0, 3.0).ok(), None),
        Err(BorderError::EmptyWindow)
    );
}
