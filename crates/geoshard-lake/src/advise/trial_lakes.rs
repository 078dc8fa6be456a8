//! Lakes that are written only for their footers.

use std::fs::File;
use std::num::NonZeroUsize;

use arrow_array::BooleanArray;
use arrow_select::filter::filter_record_batch;
use geoshard_io::{Location, Table};
use tempfile::TempDir;

use crate::cost::{Engine, Model, model_of};
use crate::error::{During, Result};
use crate::write::export::Export;
use crate::write::{DEFAULTS, Selection, Start, Transaction, check_cancelled};
use crate::{GeoParquet, LakeError, Layout, Observer, Operation, WriteOptions, Written, commit};

/// Larger data is thinned to this, as rows take it in memory.
const MOST_BYTES: f64 = 500e6;

/// Of all the writes together.
const MOST_BYTES_WRITTEN: f64 = 10e9;
const MOST_WRITES: usize = 40;

/// A thinner row group is mostly headers, and its box says little.
const FEWEST_GROUP_ROWS: f64 = 64.0;

pub(super) struct TrialLakes<'a> {
    table: Table,
    /// The share of the data's rows that `table` has. Row groups and files are as much smaller, so that a
    /// trial has as many of them as the real lake, in the same places.
    share: f64,
    writes_left: usize,
    threads: usize,
    observer: Quiet<'a>,
    folder: TempDir,
}

/// A trial has no progress of its own to report.
struct Quiet<'a>(&'a dyn Observer);

impl Observer for Quiet<'_> {
    fn is_cancelled(&self) -> bool {
        self.0.is_cancelled()
    }
}

impl<'a> TrialLakes<'a> {
    /// `weight` is the mean bytes of a row in memory.
    pub(super) fn new(
        table: Table,
        weight: f64,
        folder: TempDir,
        threads: usize,
        observer: &'a dyn Observer,
    ) -> Result<Self> {
        let bytes = table.rows() as f64 * weight;
        let (table, share) = match bytes > MOST_BYTES {
            true => {
                let thin = thinned(&table, MOST_BYTES / bytes, &folder, observer)?;
                let share = thin.rows() as f64 / table.rows() as f64;
                (thin, share)
            }
            false => (table, 1.0),
        };
        let writes_left = MOST_WRITES.min((MOST_BYTES_WRITTEN / (share * bytes)) as usize);
        Ok(Self { table, share, writes_left, threads, observer: Quiet(observer), folder })
    }

    pub(super) fn are_thinned(&self) -> bool {
        self.share < 1.0
    }

    /// The model of the whole data under a layout, and its skew. `None` once the writes are used up, and for a
    /// layout that the writer refuses or the rows are too thin for.
    pub(super) fn write(
        &mut self,
        layout: &Layout,
        engine: Engine,
    ) -> Result<Option<(Model, f64)>> {
        let group_rows = (self.share * layout.row_group_rows as f64).round();
        if self.writes_left == 0 || (self.are_thinned() && group_rows < FEWEST_GROUP_ROWS) {
            return Ok(None);
        }
        self.writes_left -= 1;
        let scaled = |bytes: u64| Some((self.share * bytes as f64) as u64);
        let mut options = WriteOptions {
            threads: NonZeroUsize::new(self.threads),
            row_group_rows: Some(group_rows as usize),
            max_file_size: scaled(layout.max_file_size),
            min_file_size: scaled(DEFAULTS.min_file_size),
            ..WriteOptions::default()
        };
        layout.fill(&mut options);
        let folder = tempfile::tempdir_in(&self.folder).during("make", "a temporary folder")?;
        let lake = Location::from(folder.path().join("lake"));
        let written = match self.write_to(&lake, &options) {
            Err(LakeError::Option(_) | LakeError::Refused(_)) => return Ok(None),
            other => other?,
        };
        let mut model = model_of(&lake, engine.family())?;
        for file in &mut model.files {
            file.size = file.footer + (file.size - file.footer) / self.share;
            for group in &mut file.groups {
                group.rows /= self.share;
                group.bytes.iter_mut().for_each(|bytes| *bytes /= self.share as f32);
            }
        }
        Ok(Some((model, written.skew.ratio)))
    }

    fn write_to(&self, lake: &Location, options: &WriteOptions) -> Result<Written> {
        let (table, observer) = (&self.table, &self.observer);
        commit::retrying(lake, options, |writer| {
            let start = Start::check(&writer, options, &[])?;
            let mut transaction = Transaction::afresh(writer, start, options, table, None)?;
            let ingested = transaction.ingest(&[Selection::all(table)], observer)?;
            transaction.choose_layout(table, &ingested.values)?;
            transaction.set_schema(&table.table_schema());
            transaction.add(ingested, table, observer)?;
            transaction.finish(Operation::Create, table.rows())
        })
    }
}

/// A random share of the rows, in their order, as a file in `folder`.
fn thinned(table: &Table, share: f64, folder: &TempDir, observer: &dyn Observer) -> Result<Table> {
    let path = folder.path().join("sample.parquet");
    let file = File::create_new(&path).during("write", "a sample of the data")?;
    let mut export = Export::new(table, GeoParquet::V1_1, file)?;
    let mut random = fastrand::Rng::with_seed(0);
    for rows in table.read(0..table.parts()) {
        check_cancelled(observer)?;
        let batch = rows?.batch;
        let is_kept = Vec::from_iter((0..batch.num_rows()).map(|_| random.f64() < share));
        let kept = filter_record_batch(&batch, &BooleanArray::from(is_kept));
        export.write(kept.during("sample", "the data")?)?;
    }
    export.finish()?;
    Ok(Table::open(&[Location::from(path)], &mut |_| Ok(()))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thinned_trial_has_the_row_groups_and_about_the_bytes_of_the_whole() {
        let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
        let rows = (0..40_000).map(|id| format!("{id},{},{}\n", random.f64(), random.f64()));
        let path = folder.path().join("points.csv");
        std::fs::write(&path, "id,lon,lat\n".to_owned() + &rows.collect::<String>()).unwrap();
        let mut layout = Layout::new(None, true);
        layout.row_group_rows = 2048;
        let [whole, thin] = [0.5, 4.0].map(|times| {
            let table = Table::open(&[Location::from(path.clone())], &mut |_| Ok(())).unwrap();
            let mut lakes = TrialLakes::new(
                table,
                times * MOST_BYTES / 40_000.0,
                tempfile::tempdir().unwrap(),
                1,
                &(),
            )
            .unwrap();
            assert_eq!(lakes.are_thinned(), times > 1.0);
            let (model, _) = lakes.write(&layout, Engine::Generic).unwrap().unwrap();
            let groups = Vec::from_iter(model.files.iter().flat_map(|file| &file.groups));
            let bytes: f32 = groups.iter().flat_map(|group| &group.bytes).sum();
            [groups.len() as f64, groups.iter().map(|group| group.rows).sum(), bytes.into()]
        });
        for (whole, thin) in whole.into_iter().zip(thin) {
            assert!((0.9..1.15).contains(&(thin / whole)), "{thin} for {whole}");
        }
    }
}
