//! The two public GeoJSON suites. Each folder pins its count, and lists where we differ and why.

use crate::support::{Folder, shared};

/// Checks that exactly the `exceptions` among a folder's files go against `accepted`.
fn check(folder: &str, count: usize, accepted: bool, exceptions: &[&str]) {
    let here = Folder::new();
    let files = std::fs::read_dir(shared("corpus").join(folder))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let files: Vec<_> =
        files.filter(|path| path.extension().is_some_and(|end| end == "geojson")).collect();
    assert_eq!(files.len(), count, "{folder}");
    let mut differing = Vec::new();
    for path in files {
        let run = here.feed("key -", std::fs::read(&path).unwrap());
        assert!(matches!(run.status, 0 | 3), "{}: {}", path.display(), run.err);
        if (run.status == 0) != accepted {
            differing.push(path.file_stem().unwrap().to_string_lossy().into_owned());
        }
    }
    differing.sort();
    let mut exceptions = exceptions.to_vec();
    exceptions.sort_unstable();
    assert_eq!(differing, exceptions, "{folder}");
}

#[test]
#[ignore = "needs the corpus"]
fn geojsonhint_good() {
    // One has latitude -107, and the other has nothing to key.
    check("geojsonhint/good", 18, true, &["issue82", "nullgeometry"]);
}

#[test]
#[ignore = "needs the corpus"]
fn geojsonhint_bad() {
    let accepted = [
        // Winding, Z and M are free.
        "bad-polygon-interiorring-rhr",
        "polygon_winding_order",
        "different-first-size",
        "point-toomany",
        // These are matters of style.
        "excessive_precision_truncated",
        "geometrycollection_nested",
        "geometrycollection_single",
        // A member that belongs to another type is passed over.
        "feature_changed_semantics",
        "featurecollection_changed_semantics",
        "geometry_changed_semantics",
    ];
    check("geojsonhint/bad", 44, false, &accepted);
}

#[test]
#[ignore = "needs the corpus"]
fn invalid_geometry_valid() {
    let empty =
        ["valid_feature_null_geometry", "valid_geometry_geometrycollection_empty_geometries"];
    check("geojson-invalid-geometry/valid", 22, true, &empty);
}

#[test]
#[ignore = "needs the corpus"]
fn invalid_geometry_invalid() {
    check(
        "geojson-invalid-geometry/invalid_geometries",
        5,
        false,
        &["invalid_exterior_not_ccw", "invalid_interior_not_cw"],
    );
    // A record needs no properties to be keyed.
    check(
        "geojson-invalid-geometry/invalid_structure",
        28,
        false,
        &["invalid_feature_no_properties"],
    );
}

#[test]
#[ignore = "needs the corpus"]
fn invalid_geometry_problematic() {
    check("geojson-invalid-geometry/problematic_structure", 4, true, &[]);
    let invalid = [
        "problematic_feature_null_geometry",
        "problematic_inner_and_exterior_ring_intersect",
        "problematic_outside_lat_lon_boundaries",
        "problematic_self_intersection_large",
        "problematic_self_intersection_small",
        "problematic_zero_length_linestring",
    ];
    check("geojson-invalid-geometry/problematic_geometries", 15, true, &invalid);
}
