//! Missing and wrong GeoParquet metadata.

use geoshard_io::Bounds;

use super::Severity::{Advice, Problem};
use super::{File, Findings, those};
use crate::inventory::FileFacts;

const REWRITE: &str = "Write the lake afresh with `geoshard lake write`.";

/// An Iceberg table describes its files itself, and they may differ in their columns.
pub(super) fn check_table(files: &[File<'_>], findings: &mut Findings) {
    findings.add(
        Problem,
        "no_bbox_statistics",
        those(files, |facts| facts.geometry.is_some() && !facts.has_statistics()),
        "Rows have a geometry and no bbox, so a filter on that misses them, and no other can skip them.",
        "If geoshard created the table, `geoshard lake compact` fills it in. Otherwise write it afresh with `geoshard lake write`.",
    );
}

pub(super) fn check(files: &[File<'_>], findings: &mut Findings) {
    let described = |facts: &FileFacts| facts.version.is_some() && facts.geometry.is_some();
    let declares_covering =
        |facts: &FileFacts| facts.geometry.as_ref().is_some_and(|column| column.covering.is_some());
    type Test<'a> = &'a dyn Fn(&FileFacts) -> bool;
    let rules: [(_, _, Test<'_>, _); 9] = [
        (
            Problem,
            "not_geoparquet",
            &|facts| !described(facts) && !facts.native_type,
            "Files have no GeoParquet metadata and no native geometry type, so readers see only bytes.",
        ),
        (
            Problem,
            "wrong_covering",
            &|facts| declares_covering(facts) && !facts.covering_exists,
            "The covering names columns that the file does not have.",
        ),
        (
            Problem,
            "no_bbox_statistics",
            &|facts| facts.geometry.is_some() && !facts.has_statistics(),
            "Row groups have neither a bbox covering with statistics nor native ones, so no spatial filter can skip them.",
        ),
        (
            Problem,
            "wrapped_bbox",
            &FileFacts::has_wrapped_box,
            "Some rows have a bbox with xmin > xmax. Plain range filters drop those rows.",
        ),
        (
            Problem,
            "missing_file_bbox",
            &|facts| {
                described(facts)
                    && facts.declared_bbox.is_none()
                    && (facts.measured_bounds().is_some() || !facts.has_statistics())
            },
            "The metadata has no bbox for the file, so readers and catalogues cannot rule it out by that.",
        ),
        (
            Problem,
            "wrong_file_bbox",
            &has_wrong_bbox,
            "The file's declared bbox is not that of its rows. Too small a box loses rows, and too large a one prunes nothing.",
        ),
        (
            Problem,
            "native_type_in_1x",
            &|facts| {
                facts.native_type
                    && facts.version.as_ref().is_some_and(|version| version.starts_with("1."))
            },
            "Files say that they are GeoParquet 1.x but use the native geometry type, which readers of 1.1 may refuse.",
        ),
        (
            Advice,
            "no_geometry_types",
            &|facts| described(facts) && !facts.declares_types && facts.measured_bounds().is_some(),
            "The metadata lists no geometry types, so readers must scan for them.",
        ),
        (
            Advice,
            "double_bbox",
            &|facts| facts.double_covering,
            "The bbox covering is in doubles. As split floats it takes about a third of the bytes.",
        ),
    ];
    for (severity, code, test, message) in rules {
        findings.add(severity, code, those(files, test), message, REWRITE);
    }

    let columns = |facts: &FileFacts| {
        Vec::from_iter(
            facts
                .schema
                .fields()
                .iter()
                .map(|field| (field.name().clone(), field.data_type().clone())),
        )
    };
    let crs = |facts: &FileFacts| facts.geometry.as_ref().and_then(|column| column.foreign_crs());
    if let Some((first, facts)) = files.first() {
        let (usual_columns, usual_crs) = (columns(facts), crs(facts));
        let message = format!(
            "Files have other columns or types than {}. Readers fail, or drop the extra columns.",
            first.path
        );
        findings.add(
            Problem,
            "mixed_schema",
            those(files, move |facts| columns(facts) != usual_columns),
            &message,
            REWRITE,
        );
        let message = format!("Files have another CRS than {}.", first.path);
        findings.add(
            Problem,
            "mixed_crs",
            those(files, move |facts| crs(facts) != usual_crs),
            &message,
            "Reproject them all to one CRS.",
        );
    }
}

fn has_wrong_bbox(facts: &FileFacts) -> bool {
    let declared = match facts.declared_bbox.as_deref() {
        None => return false,
        Some(
            &[xmin, ymin, xmax, ymax]
            | &[xmin, ymin, _, xmax, ymax, _]
            | &[xmin, ymin, _, _, xmax, ymax, _, _],
        ) => [xmin, ymin, xmax, ymax],
        Some(_) => return true,
    };
    let Some(measured) =
        facts.measured_bounds().filter(|_| facts.has_statistics() && !facts.has_wrapped_box())
    else {
        return false;
    };
    let Bounds { xmin, ymin, xmax, ymax } = measured;
    // A file's bbox may wrap the antimeridian, and then only its latitudes can be compared.
    let sides = if declared[0] > declared[2] { [1, 3].as_slice() } else { &[0, 1, 2, 3] };
    sides.iter().any(|&side| {
        let actual = [xmin, ymin, xmax, ymax][side];
        let outward = if side < 2 { actual - declared[side] } else { declared[side] - actual };
        // Coverings are often rounded to 32 bits, and some writers pad a little.
        let rounding = 1e-6 + actual.abs() * 1e-6;
        let overflows = actual.abs() >= f64::from(f32::MAX);
        !overflows
            && (outward < -rounding || outward > 0.01 + rounding + (xmax - xmin).max(ymax - ymin))
    })
}
