use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::{ArrayRef, BinaryArray, RecordBatch, StringArray};
use arrow_schema::{Field, Schema};
use geo::{
    Area, Contains, CoordsIter, Destination, Distance, Geodesic, Haversine, InterpolatePoint,
};
use geo_types::{Point, Polygon};
use geoshard_core::{Anchor, Plan, RejectionKind};

use super::*;
use crate::ReadOptions;
use crate::memory::Adapter;
use crate::wkb::{from_text, writing};

const SMALLER: Edges = Edges::Curved { surface: Surface::Sphere, interior: Interior::Smaller };
const LEFT: Edges = Edges::Curved { surface: Surface::Sphere, interior: Interior::Left };
const GEODESIC: Edges = Edges::Curved { surface: Surface::Ellipsoid, interior: Interior::Smaller };
const FIJI: &str = "POLYGON((179 -17,-179 -17,-179 -16,179 -16,179 -17))";

fn encode(wkt: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    from_text::write(wkt, &mut bytes).unwrap();
    bytes
}

fn planar(edges: Edges, wkt: &str) -> Result<Option<Vec<u8>>, Rejection> {
    edges.to_planar(&Wkb::parse(&encode(wkt)).unwrap())
}

fn verdict(edges: Edges, wkt: &str) -> Result<Shape, Rejection> {
    let bytes = planar(edges, wkt)?.unwrap_or(encode(wkt));
    let wkb = Wkb::parse(&bytes).unwrap();
    wkb.validated().map(|_| wkb.to_shape())
}

#[test]
fn ordinary_geometries_keep_their_bytes() {
    for wkt in [
        "POINT(180 90)",
        "MULTIPOINT(179 0,-179 0)",
        "LINESTRING(9.5 47.1,9.55 47.13,9.55 47.13)",
        "LINESTRING(10 -80,10 80)",
        "LINESTRING(-80 0,80 0)",
        "POLYGON((179.99 1,180 1,180 1.01,179.99 1))",
        "POLYGON((0 50,0 50.01,0.01 50,0 50))",
        "POLYGON EMPTY",
        "POLYGON((0 50,90 50,90 60))",
        "LINESTRING(500000 4000000,600000 4100000)",
    ] {
        assert_eq!(planar(SMALLER, wkt), Ok(None), "{wkt}");
    }
    assert_eq!(planar(Edges::Planar, FIJI), Ok(None));
}

#[test]
fn a_polygon_is_the_ground_that_its_rings_bound_on_the_globe() {
    let square = |west: i32, south: i32, east: i32, north: i32| {
        format!("({west} {south},{east} {south},{east} {north},{west} {north},{west} {south})")
    };
    let parallel = |lat: i32| {
        let vertices = (0..=36).map(|step| format!("{} {lat}", step % 36 * 10 - 175));
        format!("({})", Vec::from_iter(vertices).join(","))
    };
    let (wide, over, beside) =
        (square(170, -9, -170, 9), square(178, -1, -178, 1), square(-175, 2, -173, 3));
    for (edges, rings, inside, outside) in [
        (SMALLER, square(179, -17, -179, -16), (-179.5, -16.5), (28.0, -16.5)),
        (SMALLER, square(-179, -17, 179, -16), (179.5, -16.5), (28.0, -16.5)),
        (LEFT, square(179, -17, -179, -16), (179.5, -16.5), (28.0, -16.5)),
        (LEFT, square(-179, -17, 179, -16), (28.0, -16.5), (179.5, -16.5)),
        (LEFT, square(10, 0, 0, 10), (100.0, 89.0), (5.0, 5.0)),
        (SMALLER, square(180, 0, -170, 5), (-175.0, 2.0), (175.0, 2.0)),
        (SMALLER, format!("{wide},{over},{beside}"), (-174.0, 5.0), (-174.0, 2.5)),
        (LEFT, format!("{wide},{over}"), (175.0, 0.0), (179.0, 0.0)),
        (SMALLER, format!("{wide},(180 0,175 1,175 -1,180 0)"), (179.0, 3.0), (176.0, 0.0)),
        (SMALLER, "(0 80,-120 80,120 80,0 80)".into(), (33.0, 89.9), (60.0, 82.0)),
        (LEFT, "(0 80,-120 80,120 80,0 80)".into(), (60.0, 82.0), (33.0, 89.9)),
        (SMALLER, format!("{},{}", parallel(-60), parallel(-80)), (0.0, -70.0), (0.0, -85.0)),
        (SMALLER, format!("{},{}", parallel(-10), parallel(10)), (0.0, 0.0), (0.0, 50.0)),
        (SMALLER, "(170 60,-170 60,33 90,170 60)".into(), (179.0, 89.0), (33.0, 89.0)),
        (SMALLER, "(0 60,90 60,180 60,0 60)".into(), (90.0, 89.0), (-90.0, 89.0)),
        (LEFT, "(180 60,-90 60,0 90,180 60)".into(), (-135.0, 80.0), (135.0, 80.0)),
        (LEFT, "(90 60,180 60,0 90,90 60)".into(), (135.0, 80.0), (-135.0, 80.0)),
        (SMALLER, "(10.1 60,100 60,-169.9 70,10.1 60)".into(), (100.0, 89.0), (-80.0, 89.0)),
        (
            SMALLER,
            "(-180 -70,-60 -70,60 -70,180 -70,180 -90,-180 -90,-180 -70)".into(),
            (0.0, -89.0),
            (0.0, 0.0),
        ),
    ] {
        let wkt = format!("POLYGON({rings})");
        let shape = verdict(edges, &wkt).unwrap_or_else(|fault| panic!("{wkt}: {fault}"));
        let [inside, outside] = [inside, outside].map(Point::from);
        assert!(shape.contains(&inside) && !shape.contains(&outside), "{edges:?} {wkt}");
        let bounds = edges.bounds(&Wkb::parse(&encode(&wkt)).unwrap()).unwrap();
        let is_held = |at: geo_types::Coord| bounds.intersects([at.x, at.y, at.x, at.y].into());
        assert!(shape.coords_iter().all(is_held), "{edges:?} {wkt}");
    }
}

#[test]
fn validity_is_judged_on_the_globe() {
    // The southern edge bows north to 54.7°, past a hole that a straight one would hold.
    let shell = "(-45 45,45 45,45 70,-45 70,-45 45)";
    assert!(verdict(Edges::Planar, &format!("POLYGON({shell},(0 50,1 50,1 60,0 50))")).is_ok());
    assert!(verdict(SMALLER, &format!("POLYGON({shell},(0 50,1 50,1 60,0 50))")).is_err());
    assert!(verdict(SMALLER, &format!("POLYGON({shell},(0 72,1 72,1 73,0 72))")).is_ok());
    // The top edge is short enough to keep, but bows 0.6 m clear of a vertex that its chord cuts off.
    assert!(verdict(SMALLER, "POLYGON((0 45,0 44.9,0.05 45.000005,0.1 44.9,0.1 45,0 45))").is_ok());
    for wkt in [
        "POLYGON((179 0,-177 1,-177 0,179 1,179 0))",
        "LINESTRING(0 10,180 -10)",
        "POLYGON((-180 -90,180 -90,180 90,-180 90,-180 -90))",
        "POLYGON((-180 -85,180 -85,180 85,-180 85,-180 -85))",
    ] {
        assert_eq!(verdict(SMALLER, wkt).unwrap_err().kind(), RejectionKind::Invalid, "{wkt}");
    }
}

#[test]
fn a_cut_keeps_heights_and_other_members() {
    let wkt = "GEOMETRYCOLLECTION Z(POINT Z(1 2 3),LINESTRING Z(179 0 10,-177 0 50))";
    let cut = "GEOMETRYCOLLECTION Z(POINT Z(1 2 3),MULTILINESTRING Z((179 0 10,180 0 20),(-180 0 20,-177 0 50)))";
    assert_eq!(planar(SMALLER, wkt), Ok(Some(encode(cut))));
}

#[test]
fn a_crossing_shape_has_a_box_and_its_anchor_beside_the_antimeridian() {
    let bytes = encode(FIJI);
    let wkb = Wkb::parse(&bytes).unwrap();
    let boxes = SMALLER.boxes(&wkb);
    assert!(boxes.len() == 2 && boxes.iter().all(|own| own.xmax - own.xmin == 1.0));
    assert!(Anchor::Surface.of_unchecked(SMALLER.shape(&wkb)).unwrap().lon().abs() > 179.0);
}

#[test]
fn a_geoarrow_column_is_routed_by_its_edges() {
    let route = |extension: &str, metadata: &str, values: ArrayRef| {
        let marks = [("ARROW:extension:name", extension), ("ARROW:extension:metadata", metadata)];
        let marks = HashMap::from(marks.map(|(key, value)| (key.to_owned(), value.to_owned())));
        let field = Field::new("geometry", values.data_type().clone(), true).with_metadata(marks);
        let batch = RecordBatch::try_new(Schema::new(vec![field]).into(), vec![values]).unwrap();
        let mut adapter = Adapter::new("rows", batch.schema_ref(), ReadOptions::default()).unwrap();
        let plan = Plan::default();
        let mut routes = adapter.route(&batch, &plan, &mut plan.keyless_partitioner(0)).unwrap();
        routes.remove(0).unwrap()
    };
    let binary = |bytes: Vec<u8>| Arc::new(BinaryArray::from_iter_values([bytes]));
    let of_cut = route("geoarrow.wkb", "{}", binary(planar(SMALLER, FIJI).unwrap().unwrap()));
    let spherical = r#"{"edges":"spherical"}"#;
    assert_ne!(route("geoarrow.wkb", "{}", binary(encode(FIJI))), of_cut);
    assert_eq!(route("geoarrow.wkb", spherical, binary(encode(FIJI))), of_cut);
    assert_eq!(route("geoarrow.wkt", spherical, Arc::new(StringArray::from(vec![FIJI]))), of_cut);
}

fn anywhere(random: &mut fastrand::Rng) -> Point {
    Point::new(random.f64() * 360.0 - 180.0, random.f64() * 180.0 - 90.0)
}

#[test]
fn edges_stay_within_the_tolerance_of_their_arcs_in_either_direction() {
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..200 {
        let (from, far) = (anywhere(&mut random), anywhere(&mut random));
        let to = Haversine.point_at_ratio_between(from, far, 0.5f64.powi(round % 12));
        let edges = if round % 5 == 0 { GEODESIC } else { SMALLER };
        let along = |share: f64| match edges {
            GEODESIC => Geodesic.point_at_ratio_between(from, to, share),
            _ => Haversine.point_at_ratio_between(from, to, share),
        };
        let wkt =
            |a: Point, b: Point| format!("LINESTRING({} {},{} {})", a.x(), a.y(), b.x(), b.y());
        let [there, back] = [wkt(from, to), wkt(to, from)].map(|wkt| verdict(edges, &wkt).unwrap());
        let vertices = Vec::from_iter(there.coords_iter());
        assert!(vertices.iter().rev().copied().eq(back.coords_iter()));
        let bounds = edges.bounds(&Wkb::parse(&encode(&wkt(from, to))).unwrap()).unwrap();
        for on_arc in (1..10).map(|tenth| along(f64::from(tenth) / 10.0)) {
            let (x, y) = on_arc.x_y();
            assert!(bounds.intersects([x - 1e-9, y - 1e-9, x + 1e-9, y + 1e-9].into()));
            let squeezed = |at: geo_types::Coord| Point::new(at.x * y.to_radians().cos(), at.y);
            let degrees = vertices.array_windows().map(|&[a, b]| {
                geo::Euclidean
                    .distance(&squeezed(on_arc.0), &geo_types::Line::new(squeezed(a), squeezed(b)))
            });
            let metres = degrees.fold(f64::INFINITY, f64::min) * 111_700.0;
            assert!(metres < TOLERANCE_METRES, "{metres} m in {}", wkt(from, to));
        }
    }
}

#[test]
fn a_ring_and_its_reverse_share_out_the_whole_map() {
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..60 {
        let (centre, reach) = (anywhere(&mut random), 1e5 + random.f64() * 8e6);
        // Bearings fall, so the ring is anticlockwise round its centre.
        let mut ring = Vec::from_iter((0..7).map(|step| {
            let metres = reach * (0.3 + 0.7 * random.f64());
            Haversine.destination(centre, -360.0 * f64::from(step) / 7.0, metres)
        }));
        let shape = |edges: Edges, ring: &[Point]| {
            let mut bytes = Vec::new();
            let polygon = Polygon::new(ring.iter().copied().collect(), Vec::new());
            writing::write_shape(&polygon.into(), None, &mut bytes);
            let shape = edges.shape(&Wkb::parse(&bytes).unwrap());
            assert!(Geometry::try_from(shape.clone()).is_ok(), "{ring:?}");
            shape
        };
        let inner = shape(LEFT, &ring);
        ring.reverse();
        let (outer, smaller) = (shape(LEFT, &ring), shape(SMALLER, &ring));
        assert!(inner.contains(&centre) && smaller.contains(&centre) && !outer.contains(&centre));
        assert!((inner.unsigned_area() + outer.unsigned_area() - 360.0 * 180.0).abs() < 1e-6);
    }
}
