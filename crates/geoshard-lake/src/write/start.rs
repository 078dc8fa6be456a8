//! Beginning a commit: what the mode allows, and the layout that it follows or chooses.

use geoshard_core::{Grid, Plan};
use geoshard_io::Table;

use super::ingest::Anomalies;
use super::partitioner::Partitioner;
use super::{Partitioning, Transaction, WriteOptions, formats, layout, partitioning};
use crate::commit::hive::foreign;
use crate::commit::{Commit, Writer};
use crate::error::Result;
use crate::manifest::{Layout, Manifest, Settings};
use crate::{ClusterColumn, LakeError, Mode, snapshot};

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
    /// options leave open stays as in the layout that they had.
    pub(crate) fn afresh(
        writer: Writer,
        start: Start,
        options: &WriteOptions,
        table: &Table,
        own: Option<&Layout>,
    ) -> Result<Self> {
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
            no_readers: options.no_readers,
            widened: (0, 0),
        })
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
}
