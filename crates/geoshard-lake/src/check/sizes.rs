//! Skew, file sizes and clustering.

use bytesize::ByteSize;
use geoshard_io::Bounds;

use super::Severity::{Advice, Problem};
use super::{File, Findings, those};
use crate::inventory::{Extent, FileFacts};
use crate::manifest::Settings;
use crate::skew::{PartitionSize, Skew};

const TINY_BYTES: u64 = 1_000_000;

/// SedonaDB reads up to this much of every file that its path does not rule out.
const FOOTER_READ_BYTES: u64 = 512 << 10;

const LARGE_GROUP_ROWS: u64 = 32_768;

pub(super) fn check(
    files: &[File<'_>],
    partitions: &[PartitionSize],
    skew: Skew,
    settings: &Settings,
    findings: &mut Findings,
) {
    let si = |bytes: u64| ByteSize(bytes).display().si();
    let skewed = partitions
        .iter()
        .filter(|partition| partition.rows as f64 > settings.skew_limit * skew.median_rows);
    let (splittable, small): (Vec<_>, Vec<_>) = skewed
        .partition(|partition| partition.bytes / partition.files > 3 * settings.min_file_size);
    let describe = |partition: &PartitionSize| {
        format!(
            "{} ({} rows, {:.0}×)",
            partition.path,
            partition.rows,
            partition.rows as f64 / skew.median_rows
        )
    };
    let message = format!(
        "Partitions have over {} times the median of {} rows.",
        settings.skew_limit, skew.median_rows
    );
    let fix = "Split them by cell with `geoshard lake write` and `max_rows=`, or with `skew_limit=` and a `min_file_size=` that allows it.";
    findings.add(Problem, "skew", splittable.into_iter().map(describe), &message, fix);
    let fix = format!(
        "Pieces of them would be under {}, so this matters only if one task reads each. `by_cell=` evens them out.",
        si(settings.min_file_size)
    );
    findings.add(
        Advice,
        "skew_in_small_partitions",
        small.into_iter().map(describe),
        &message,
        &fix,
    );

    let sized = |test: &dyn Fn(u64) -> bool| {
        Vec::from_iter(
            files
                .iter()
                .map(|(file, _)| file)
                .filter(|file| test(file.size))
                .map(|file| &file.path),
        )
    };
    let message = format!("Files are over {}.", si(settings.max_file_size));
    let fix = "Split them with `geoshard lake write` and `max_file_size=`.";
    findings.add(
        Problem,
        "huge_files",
        sized(&|size| size > settings.max_file_size),
        &message,
        fix,
    );
    if files.len() > 10 {
        let footers: u64 = files.iter().map(|(file, _)| file.size.min(FOOTER_READ_BYTES)).sum();
        let message = format!(
            "Files are tiny: under {}. Each costs a request, and a query with no partition key makes SedonaDB read up to {} of file ends.",
            si(TINY_BYTES),
            si(footers)
        );
        let fix = "Merge appended files with `geoshard lake compact`, or write the lake afresh with fewer partitions: `geoshard lake write` with `by_cell=`.";
        findings.add(Advice, "tiny_files", sized(&|size| size < TINY_BYTES), &message, fix);
    }
    let most_rows = LARGE_GROUP_ROWS.max(settings.row_group_rows as u64);
    findings.add(
        Advice,
        "large_row_groups",
        those(files, move |facts| facts.groups.iter().any(|group| group.rows > most_rows)),
        &format!("Row groups have over {most_rows} rows, so a small window reads many rows that it does not need."),
        "Write the lake afresh with `geoshard lake write`, or with a smaller `row_group_rows=`.",
    );
}

pub(super) fn check_clustering(files: &[File<'_>], settings: &Settings, findings: &mut Findings) {
    // A space-filling curve gives up to about 3. With no order, it is the count of groups.
    let scattered = |facts: &FileFacts| {
        overlap(facts)
            .is_some_and(|(overlap, groups)| overlap > (0.9 * groups).min(4.0 + groups / 20.0))
    };
    findings.add(
        if settings.cluster { Problem } else { Advice },
        "unclustered",
        those(files, scattered),
        "Row groups overlap widely, so their rows are in no spatial order and a window reads most of them.",
        "Write the lake afresh with `geoshard lake write`, which clusters each file.",
    );
}

/// The mean overlap of row groups, weighted by rows.
pub(super) fn mean_overlap(files: &[File<'_>]) -> Option<f64> {
    let weighted =
        files.iter().filter_map(|(_, facts)| Some((overlap(facts)?.0, facts.rows() as f64)));
    let (sum, rows) = weighted
        .fold((0.0, 0.0), |(sum, total), (overlap, rows)| (sum + overlap * rows, total + rows));
    (rows > 0.0).then(|| sum / rows)
}

/// The row groups' summed area over that of the box round them all, and how many they are.
fn overlap(facts: &FileFacts) -> Option<(f64, f64)> {
    let boxes = facts.groups.iter().filter_map(|group| match group.extent {
        Extent::Known { corners, .. } => Some(corners),
        _ => None,
    });
    let area = |bounds: Bounds| (bounds.xmax - bounds.xmin) * (bounds.ymax - bounds.ymin);
    let (count, whole) = (boxes.clone().count(), area(boxes.clone().reduce(Bounds::union)?));
    (count > 1 && whole > 0.0 && whole.is_finite())
        .then(|| (boxes.map(area).sum::<f64>() / whole, count as f64))
}
