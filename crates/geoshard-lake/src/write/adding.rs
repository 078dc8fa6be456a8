//! Adding rows to a commit, as new files.

use geoshard_io::{Location, Table};

use super::encoder::Encoder;
use super::ingest::{self, Ingested};
use super::partitioner::Partitioner;
use super::{Observer, Selection, Transaction, cuts, files, naming};
use crate::commit::hive::staged_name;
use crate::error::Result;
use crate::manifest::{By, DataFile};
use crate::names::ALL;
use crate::skew::Skew;

impl Transaction {
    /// Reads and sorts rows. There is at least one selection.
    pub(crate) fn ingest(
        &self,
        selections: &[Selection<'_>],
        observer: &dyn Observer,
    ) -> Result<Ingested> {
        let partitioner = Partitioner::new(
            &self.partitioning,
            self.grid,
            self.settings.cluster,
            selections[0].table,
        )?;
        ingest::run(selections, &partitioner, self.budget, self.writer.staging(), observer)
    }

    /// The rows that the skew limit allows a partition, unless this write splits none for it.
    pub(super) fn skew_rows(&self, rows: impl Iterator<Item = u64>) -> Option<f64> {
        let may_split = self.is_fresh || self.commit.next.layout.keys.cell.is_some();
        (self.commit.is_whole && may_split)
            .then(|| self.settings.skew_limit * Skew::of(rows).median_rows)
    }

    /// Writes sorted rows, which have the columns of `table`, to new files.
    pub(crate) fn add(
        &mut self,
        ingested: Ingested,
        table: &Table,
        observer: &dyn Observer,
    ) -> Result<()> {
        let skew_rows = self.skew_rows(ingested.sizes.iter().map(|size| size.rows));
        self.add_within(
            cuts::Scope { skew_rows, ..cuts::Scope::default() },
            ingested,
            table,
            observer,
        )
    }

    /// As [`add`](Self::add), but splits any directory that the rows overfill.
    pub(crate) fn add_and_split(
        &mut self,
        ingested: Ingested,
        table: &Table,
        median_rows: f64,
        observer: &dyn Observer,
    ) -> Result<()> {
        let skew_rows = self
            .commit
            .next
            .layout
            .keys
            .cell
            .as_ref()
            .map(|_| self.settings.skew_limit * median_rows);
        self.add_within(
            cuts::Scope { skew_rows, splits_cells: true, ..cuts::Scope::default() },
            ingested,
            table,
            observer,
        )
    }

    fn add_within(
        &mut self,
        mut scope: cuts::Scope<'_>,
        ingested: Ingested,
        table: &Table,
        observer: &dyn Observer,
    ) -> Result<()> {
        self.prepare_files(&self.schema()?)?;
        let entries = naming::name_partitions(self.next(), &ingested.values);
        scope.partitions = entries.iter().map(|&entry| (entry, None)).collect();
        scope.always_measure = self.writer.is_dry_run();
        let encoder = Encoder::new(table, &self.commit.next.layout, self.settings)?;
        let mut plans = cuts::plan(
            &ingested,
            &scope,
            &encoder,
            &self.commit.next,
            &self.settings,
            self.budget,
        )?;
        let cells = plans.iter().map(|plan| (entries[plan.partition as usize], plan.cell.as_str()));
        let stems = self.name_files(&Vec::from_iter(cells))?;
        plans.iter_mut().zip(stems).for_each(|(plan, stem)| plan.stem = stem);

        let (staging, layout) = (self.writer.staging().to_owned(), &self.commit.next.layout);
        let files: Vec<DataFile> = if self.writer.is_dry_run() {
            plans.iter().map(cuts::FilePlan::estimate).collect()
        } else {
            let written = files::write_all(
                &plans,
                &ingested,
                &encoder,
                layout,
                &staging,
                self.budget,
                observer,
            )?;
            written.into_iter().map(|(_, file)| file).collect()
        };
        for file in files {
            let staged = staging.join(staged_name(&file.path));
            self.stage(file, staged.into());
        }
        Ok(())
    }

    /// Gives each file's path with no extension. A file is its partition's index and its cell.
    pub(super) fn name_files(&mut self, files: &[(usize, &str)]) -> Result<Vec<String>> {
        let layout = &mut self.commit.next.layout;
        if self.is_fresh
            && layout.partitioning != By::AdaptiveCell
            && files.iter().all(|(_, cell)| *cell == ALL)
        {
            layout.keys.cell = None;
        }
        let (generation, id, count) =
            (self.writer.generation(), &self.writer.id, &mut self.names_given);
        let name =
            || format!("part-{generation:04}-{id}-{:04}", std::mem::replace(count, *count + 1));
        cuts::name_files(&mut self.commit.next, files, name)
    }

    /// Adds a finished file, which lies at `staged` for now.
    pub(super) fn stage(&mut self, file: DataFile, staged: Location) {
        self.commit.staged.push((file.path.clone(), staged));
        self.added.push(file);
    }
}
