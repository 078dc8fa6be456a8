//! One commit while it is prepared: the files that go, and the new ones that rows are written to.

use std::collections::HashSet;

use bytesize::ByteSize;
use geoshard_core::{Grid, Plan};
use geoshard_io::{Input, Location, Table, TableSchema};

use super::encoder::Encoder;
use super::ingest::{self, Anomalies, Ingested};
use super::partitioner::Partitioner;
use super::{
    Budget, Observer, Partitioning, Selection, WriteOptions, Written, cuts, files, formats, layout,
    naming, partitioning,
};
use crate::commit::hive::{foreign, staged_name};
use crate::commit::{Commit, Writer};
use crate::error::{During, Result};
use crate::load::earlier_types;
use crate::manifest::{By, DataFile, Manifest, Settings, StoredSchema, commit_id, stays_inside};
use crate::names::ALL;
use crate::skew::Skew;
use crate::{ClusterColumn, CommitSummary, LakeError, Mode, Operation, snapshot};

/// An append rewrites no more than this of a lake's files for a new column, type or key, unless it is allowed to.
const LARGEST_UNASKED_REWRITE: u64 = 1_000_000_000;

pub(crate) struct Transaction {
    pub(crate) writer: Writer,
    pub(crate) commit: Commit,
    pub(crate) settings: Settings,
    pub(crate) partitioning: Partitioning,
    pub(crate) budget: Budget,
    pub(crate) notes: Vec<String>,
    pub(crate) anomalies: Anomalies,
    pub(super) grid: Grid,
    /// Whether it chooses the layout, and does not follow the lake's.
    pub(crate) is_fresh: bool,
    pub(crate) added: Vec<DataFile>,
    /// The rows of the lake's files that were taken out, and the count of those files.
    pub(super) removed: (u64, usize),
    names_given: usize,
    pub(super) has_readers: bool,
}

/// What a write settles before it reads its inputs.
pub(crate) struct Start {
    /// Another tool's files that an overwrite replaces.
    set_aside: Vec<String>,
    pub(crate) notes: Vec<String>,
}

impl Start {
    /// Refuses what the mode does not allow at the lake's address. `inputs` are the files that will be read.
    pub(crate) fn check(
        writer: &Writer,
        options: &WriteOptions,
        inputs: &[geoshard_io::InputFile],
    ) -> Result<Self> {
        let (lake, mut notes, mut set_aside) = (&writer.lake, Vec::new(), Vec::new());
        match (options.mode, writer.base()) {
            (Mode::Overwrite, _) | (_, None) if writer.is_iceberg => {}
            (Mode::Overwrite, base) => {
                set_aside = foreign::check_overwrite(lake, base, inputs, &mut notes)?
            }
            (Mode::Create, _) if options.dry_run => {}
            (Mode::Create, Some(_)) => {
                return Err(LakeError::Refused(format!(
                    "{lake} is already a lake: `overwrite=` replaces it, and `append=` adds to it"
                )));
            }
            (_, None) => foreign::require_none(lake)?,
            (_, Some(_)) => {}
        }
        Ok(Self { set_aside, notes })
    }
}

impl Transaction {
    /// Changes a lake under its own layout, with any sizes that the options give.
    pub(crate) fn on_lake(mut writer: Writer, options: &WriteOptions) -> Result<Self> {
        let mut next = writer.take_draft().ok_or_else(|| snapshot::no_lake(&writer.lake))?;
        let schema = next.stored_schema(&writer.lake)?;
        next.sources.schemas.push(schema);
        let settings = options.settings(Some(next.layout.settings))?;
        let (partitioning, grid) = partitioning::of_lake(&next.layout, &writer.lake)?;
        Self::new(writer, options, next, settings, (partitioning, grid))
    }

    /// Writes a new lake in the place of any that is there. If the rows are that lake's own, what the
    /// options leave open stays as it is.
    pub(crate) fn afresh(
        writer: Writer,
        start: Start,
        options: &WriteOptions,
        table: &Table,
        is_rewrite: bool,
    ) -> Result<Self> {
        let own = writer.base().map(|base| &base.layout).filter(|_| is_rewrite);
        let mut settings = options.settings(own.map(|layout| layout.settings))?;
        if writer.is_iceberg {
            settings.geoparquet = formats::geoparquet_for_iceberg(&writer, options)?;
        }
        if options.cluster_by.as_ref().is_some_and(|given| !given.is_empty()) {
            settings.cluster = options.cluster.unwrap_or(true);
        }
        let (partitioning, grid) = match own {
            Some(layout) if options.partitioning.is_none() => {
                let (partitioning, grid) = partitioning::of_lake(layout, &writer.lake)?;
                let options = WriteOptions {
                    partitioning: Some(partitioning),
                    grid: options.grid.or(Some(grid)),
                    ..options.clone()
                };
                partitioning::of_options(&options, settings)?
            }
            _ => {
                settings.cluster = options.cluster.unwrap_or(true);
                partitioning::of_options(options, settings)?
            }
        };
        Partitioner::new(&partitioning, grid, settings.cluster, table)?;
        let areas = partitioning::areas_plan(&partitioning);
        let cluster_by = match (&options.cluster_by, own) {
            (Some(given), _) if !given.is_empty() && !settings.cluster => {
                return Err(LakeError::Option(
                    "`cluster_by=` cannot be used with `no_cluster=`".into(),
                ));
            }
            (Some(given), _) => &given[..],
            (None, Some(layout)) if settings.cluster => &layout.cluster_by,
            (None, _) => &[],
        };
        let mut layout = layout::choose(
            table,
            &partitioning,
            areas.as_ref(),
            grid,
            settings,
            &[],
            &mut Vec::new(),
        )?;
        layout.cluster_by = ClusterColumn::spelled_as(cluster_by, table.schema().fields())?;
        if writer.is_iceberg {
            // Ids go on from those of the table that it replaces.
            layout.iceberg = Some(
                writer.base().and_then(|base| base.layout.iceberg.clone()).unwrap_or_default(),
            );
            layout::for_iceberg(&mut layout.keys, &layout.partitioning, table);
        }
        let removed = writer.base().map_or((0, 0), |base| {
            (base.files.iter().map(|file| file.rows).sum(), base.files.len())
        });
        let mut fresh =
            Self::new(writer, options, Manifest::new(layout), settings, (partitioning, grid))?;
        fresh.commit.areas = areas.as_ref().map(Plan::to_json);
        (fresh.commit.is_whole, fresh.commit.set_aside) = (true, start.set_aside);
        Ok(Self { is_fresh: true, removed, notes: start.notes, ..fresh })
    }

    fn new(
        writer: Writer,
        options: &WriteOptions,
        next: Manifest,
        settings: Settings,
        (partitioning, grid): (Partitioning, Grid),
    ) -> Result<Self> {
        Ok(Self {
            writer,
            commit: Commit {
                next,
                staged: Vec::new(),
                areas: None,
                is_whole: false,
                set_aside: Vec::new(),
            },
            settings,
            partitioning,
            budget: options.check()?,
            notes: Vec::new(),
            anomalies: Anomalies::default(),
            grid,
            is_fresh: false,
            added: Vec::new(),
            removed: (0, 0),
            names_given: 0,
            has_readers: !options.no_readers,
        })
    }

    pub(crate) fn lake(&self) -> &Location {
        &self.writer.lake
    }

    /// The lake as it will be.
    pub(crate) fn next(&mut self) -> &mut Manifest {
        &mut self.commit.next
    }

    pub(crate) fn schema(&self) -> Result<TableSchema> {
        self.commit.next.table_schema(self.lake())
    }

    pub(crate) fn set_schema(&mut self, schema: &TableSchema) {
        self.commit.next.schema = Some(StoredSchema::new(schema, &self.commit.next.layout));
    }

    /// Settles the names in a new layout, once the partitions' values are known.
    pub(crate) fn choose_layout(&mut self, table: &Table, values: &[Option<String>]) -> Result<()> {
        let areas = partitioning::areas_plan(&self.partitioning);
        let (mut named, mut notes) = (self.commit.next.layout.clone(), Vec::new());
        named.keys = layout::choose(
            table,
            &self.partitioning,
            areas.as_ref(),
            self.grid,
            self.settings,
            values,
            &mut notes,
        )?
        .keys;
        if self.writer.is_iceberg {
            layout::for_iceberg(&mut named.keys, &named.partitioning, table);
            // The others are about directories, which its readers never see.
            notes = Vec::from_iter((named.keys.bbox != "bbox").then(|| {
                format!(
                    "The covering is named {}, since the input uses the name \"bbox\".",
                    named.keys.bbox
                )
            }));
        }
        self.notes.extend(notes);
        self.commit.next.layout = named;
        Ok(())
    }

    /// Takes the files that were removed by hand off the list. It comes before any of the lake's files is read.
    pub(crate) fn forget_missing(&mut self) -> Result<()> {
        let (lake, next) = (&self.writer.lake, &mut self.commit.next);
        next.check_files(lake)?;
        let mut present = HashSet::new();
        for file in lake.list()? {
            if next.file(&file.path).is_some_and(|ours| ours.bytes != file.size) {
                return Err(LakeError::Refused(format!(
                    "{} is not the file that geoshard wrote there: restore it, or move it out of the lake",
                    lake.join(&file.path)
                )));
            }
            // A copy that was under way when its writer was killed may land after a later commit has removed it.
            let base = self
                .writer
                .base()
                .filter(|base| base.file(&file.path).is_none() && stays_inside(&file.path));
            if !self.writer.is_dry_run()
                && base.zip(commit_id(&file.path)).is_some_and(|(base, id)| base.has_commit(id))
            {
                lake.join(&file.path).remove().during("remove old files from", lake)?;
            }
            present.insert(file.path);
        }
        let missing = self.remove(|file| !present.contains(&file.path));
        // This commit does not remove their rows.
        self.removed.0 -= missing.iter().map(|file| file.rows).sum::<u64>();
        self.notes.extend(missing.first().map(|first| {
            format!(
                "Files that were removed by hand are taken off the manifest: {}, such as {}.",
                missing.len(),
                first.path
            )
        }));
        Ok(())
    }

    /// Takes files out of the lake, and gives them in the order in which they were written.
    pub(crate) fn remove(&mut self, is_removed: impl Fn(&DataFile) -> bool) -> Vec<DataFile> {
        let mut files = self.commit.next.files.remove(&is_removed);
        files.sort_by_key(DataFile::generation);
        self.removed.0 += files.iter().map(|file| file.rows).sum::<u64>();
        self.removed.1 += files.len();
        files
    }

    /// The rows of some of the lake's files, if there are any.
    pub(crate) fn rows_of(
        &self,
        files: &[DataFile],
        schema: &TableSchema,
    ) -> Result<Option<Table>> {
        let lake = Input::from(self.lake());
        let files = Vec::from_iter(files.iter().map(|file| lake.file(file.listed())));
        let open = || self.storable(Table::of_files(&files, &mut |_| Ok(()))?.under(schema)?);
        (!files.is_empty()).then(open).transpose()
    }

    /// Readies the lake for `table`, whose columns or values it cannot take as it is. Every file of a Hive lake
    /// has one schema and the same keys, so this gives all the files, which must be written again.
    pub(crate) fn evolve(
        &mut self,
        table: &Table,
        changes: &[String],
        faults: &[Option<String>],
        is_allowed: bool,
    ) -> Result<Vec<DataFile>> {
        self.forget_missing()?;
        let reasons = changes.iter().cloned().chain(
            faults.iter().flatten().map(|fault| format!("a directory's name cannot carry {fault}")),
        );
        let (reasons, files) = (Vec::from_iter(reasons).join("; "), self.remove(|_| true));
        let bytes: u64 = files.iter().map(|file| file.bytes).sum();
        let size = ByteSize(bytes).display().si();
        if bytes > LARGEST_UNASKED_REWRITE && !is_allowed && !self.writer.is_dry_run() {
            return Err(LakeError::Refused(format!(
                "this input would have all {size} of {} written again ({reasons}): `allow_rewrite=` does that",
                self.lake()
            )));
        }
        self.notes
            .push(format!("The lake's older files, of {size}, are written again: {reasons}."));
        let next = &mut self.commit.next;
        next.layout = layout::evolve(&next.layout, table, faults, &mut self.notes);
        next.partitions.clear();
        self.commit.is_whole = true;
        Ok(files)
    }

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

    /// Commits, if anything has changed. `new_rows` of those that were added came from inputs.
    pub(crate) fn finish(mut self, operation: Operation, new_rows: u64) -> Result<Written> {
        let schema = self.schema()?;
        self.number_columns(&schema)?;
        let next = &mut self.commit.next;
        let earlier = earlier_types::distinct(
            &next.sources.schemas,
            schema.declared.fields(),
            &self.writer.lake,
        )?;
        next.sources.schemas = earlier.into_iter().map(|(stored, _)| stored.clone()).collect();
        next.files.add(self.added.clone());
        if self.removed.1 > 0 {
            next.drop_empty_partitions();
        }
        let mut written = Written::new(&next.layout, &self.added, self.notes);
        written.notes.extend(self.anomalies.notes(&self.partitioning));
        written.rows_rewritten = written.rows - new_rows;
        (written.rows, written.placeless) = (new_rows, self.anomalies.no_place);
        (written.rows_removed, written.files_removed) =
            (self.removed.0 - written.rows_rewritten, self.removed.1);
        let mut written =
            written.with_size_notes(&next.layout, &self.added, &self.settings, self.is_fresh);
        if written.files + written.files_removed == 0
            && !self.writer.is_undone
            && self.writer.base().is_some_and(|base| base.sources == next.sources)
        {
            return Ok(written);
        }
        if next.files.is_empty() && !self.writer.is_iceberg {
            written.notes.push(
                "The lake has no files left, so engines find no table there until the next append."
                    .into(),
            );
        }
        let summary = CommitSummary {
            id: self.writer.id.clone(),
            generation: 0,
            time: String::new(),
            operation,
            rows_added: written.rows,
            rows_removed: written.rows_removed,
            files_added: written.files,
            files_removed: written.files_removed,
        };
        written.notes.extend(self.writer.commit(&mut self.commit, summary)?);
        Ok(written)
    }
}
