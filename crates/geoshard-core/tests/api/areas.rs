use geo::Intersects;
use geo_types::{MultiPolygon, Point, Polygon, Rect};
use geoshard_core::{Areas, NO_AREA, Plan, PlanOptions};

use crate::at;

fn boxed(name: &str, low: (f64, f64), high: (f64, f64)) -> (String, MultiPolygon) {
    (name.to_owned(), Rect::new(low, high).to_polygon().into())
}

fn name_at(areas: &Areas, lon: f64, lat: f64) -> &str {
    areas.locate(at(lon, lat)).map_or(NO_AREA, |area| &areas.names()[area])
}

#[test]
fn the_index_agrees_with_a_plain_test_on_tangled_rings() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..12 {
        let mut coordinate = |steps: u32| f64::from(rng.u32(..=steps)) * 16.0 / f64::from(steps);
        let polygon =
            Polygon::new((0..9).map(|_| (coordinate(16), coordinate(16))).collect(), vec![]);
        let areas =
            Areas::new("name", vec![("a".to_owned(), polygon.clone().into())], 0.0).unwrap();
        for round in 0..4000 {
            // Half the points are on a lattice, so that many lie exactly on an edge.
            let steps = if round % 2 == 0 { 32 } else { 1_000_003 };
            let (lon, lat) = (coordinate(steps), coordinate(steps));
            let crossings = polygon.exterior().lines().filter(|edge| {
                (edge.start.y > lat) != (edge.end.y > lat)
                    && lon < edge.start.x + (lat - edge.start.y) * edge.dx() / edge.dy()
            });
            let expected =
                crossings.count() % 2 == 1 || polygon.exterior().intersects(&Point::new(lon, lat));
            assert_eq!(
                areas.locate(at(lon, lat)).is_some(),
                expected,
                "({lon}, {lat}) in {polygon:?}"
            );
        }
    }
}

#[test]
fn the_smallest_of_overlapping_areas_wins_and_then_the_first() {
    let shapes = vec![
        boxed("west", (0.0, 0.0), (4.0, 4.0)),
        boxed("east", (4.0, 0.0), (8.0, 4.0)),
        boxed("enclave", (1.0, 1.0), (2.0, 2.0)),
    ];
    let areas = Areas::new("name", shapes, 0.0).unwrap();
    assert_eq!(
        [1.5, 4.0, 8.0, 8.1].map(|lon| name_at(&areas, lon, 1.5)),
        ["enclave", "west", "east", NO_AREA]
    );
}

#[test]
fn snapping_measures_kilometres_also_across_the_antimeridian() {
    let shapes = vec![
        boxed("north", (0.0, 60.15), (1.0, 61.0)),
        boxed("east", (0.7, 59.0), (1.0, 60.0)),
        boxed("far", (179.0, 0.0), (180.0, 1.0)),
    ];
    let areas = Areas::new("name", shapes, 12.0).unwrap();
    // At 60° north, 0.2° of longitude is 11.1 km and 0.15° of latitude is 16.7 km.
    assert_eq!(name_at(&areas, 0.5, 60.0), "east");
    assert_eq!(name_at(&areas, 0.4, 60.0), NO_AREA);
    assert_eq!(name_at(&areas, -179.9, 0.5), "far");
}

#[test]
fn a_plan_carries_its_areas_and_a_shared_placeholder_is_named() {
    let shapes = ["-99", "-99", "NA", "NA"]
        .into_iter()
        .zip(0..)
        .map(|(name, x)| boxed(name, (f64::from(x), 0.1), (f64::from(x) + 0.7, 1.0)));
    let areas = Areas::new("code", shapes.collect(), 1.5).unwrap();
    assert_eq!(areas.warnings().len(), 1);
    let plan = Plan::by_area(PlanOptions::default(), areas.into()).unwrap();
    let stored = Plan::from_json(include_str!("../fixtures/plan-v1-area.json")).unwrap();
    assert_eq!(stored, plan);
    let route = stored.route_anchor(at(2.5, 0.5), || 0).unwrap();
    assert_eq!((route.key().as_str(), route.partition()), ("NA", 8));
}
