//! A lake that says it is in WGS 84, and is in metres or feet.

use arrow_array::cast::AsArray;
use geoshard_io::{Input, Listed, Location, Table, Wkb};

use super::Severity::Problem;
use super::{File, Findings};
use crate::degrees::{Coordinates, may_be_degrees};
use crate::inventory::Extent;

/// One stray row stretches a row group's statistics as far as metres do, so the first rows of this many are read.
const SAMPLED_GROUPS: usize = 32;

pub(super) fn check(lake: &Location, files: &[File<'_>], findings: &mut Findings) {
    let claims_degrees = |(_, facts): &&File<'_>| {
        facts.geometry.as_ref().is_some_and(|column| column.foreign_crs().is_none())
    };
    let (mut all, mut suspects) = (Coordinates::default(), Vec::new());
    for (file, facts) in files.iter().filter(claims_degrees) {
        for (index, group) in facts.groups.iter().enumerate() {
            let bounds = match group.extent {
                Extent::Known { bounds, .. } => Some(bounds),
                Extent::Unknown => facts.declared_bounds(),
                Extent::Empty => continue,
            };
            match bounds.is_none_or(may_be_degrees) {
                true => all.degrees += group.rows,
                false => suspects.push((*file, index, group.rows)),
            }
        }
    }
    if suspects.iter().map(|(.., rows)| rows).sum::<u64>() <= all.degrees {
        return;
    }
    for run in suspects.chunks(suspects.len().div_ceil(SAMPLED_GROUPS)) {
        let rows: u64 = run.iter().map(|(.., rows)| rows).sum();
        let Some((file, index, _)) = run.iter().max_by_key(|(.., rows)| rows) else { continue };
        if let Some((found, read)) = first_rows(lake, file, *index) {
            let scaled = |count: u64| count.saturating_mul(rows) / read.max(1);
            all =
                all + Coordinates { degrees: scaled(found.degrees), others: scaled(found.others) };
        }
    }
    findings.add(
        Problem,
        "not_degrees",
        suspects.iter().filter(|_| all.are_mostly_others()).map(|(file, ..)| &file.path),
        "The files say that they are in WGS 84, and most coordinates are not degrees, so spatial filters miss those rows.",
        "Write the lake afresh with `geoshard lake write`, and give their CRS with `crs=`.",
    );
}

/// The coordinates in the first batch of a row group, and the rows of that batch.
fn first_rows(lake: &Location, file: &Listed, group: usize) -> Option<(Coordinates, u64)> {
    let table = Table::of_files(&[Input::from(lake).file(file.clone())], &mut |_| Ok(())).ok()?;
    let column = table.column(&table.geometry_columns()[0].name).ok()?;
    let table = table.projected(&[column]).pruned(|_, own| own == group);
    let (batch, mut found) =
        (table.read(0..table.parts()).next()?.ok()?.batch, Coordinates::default());
    let geometries = batch.column(0).as_binary::<i32>().iter().flatten();
    geometries
        .filter_map(|bytes| Wkb::parse(bytes)?.bounds(false))
        .for_each(|own| found.count(own));
    Some((found, batch.num_rows() as u64))
}
