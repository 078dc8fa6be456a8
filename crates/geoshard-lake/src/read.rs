//! A lake's rows in a window and under a condition, from only the files and row groups that can hold them.

use std::fs::File;
use std::io;

use arrow_array::cast::AsArray;
use arrow_array::{BooleanArray, RecordBatch};
use arrow_select::filter::filter_record_batch;
use geoshard_core::Window;
use geoshard_io::{Bounds, Edges, Footer, Input, InputFile, Location, Table, TableSchema, Wkb};
use serde::Serialize;

use crate::column::Column;
use crate::error::{During, Result};
use crate::filter::{Filter, Outcomes, Span, group_span};
use crate::inventory::{Extent, FileFacts};
use crate::manifest::{DataFile, Level, Manifest};
use crate::write::export::Export;
use crate::write::{check_cancelled, workers};
use crate::{GeoParquet, LakeError, Observer, PartitionKey, Stage, snapshot};

/// Footers in an object store are slow to fetch and cheap to parse.
const FOOTERS_AT_ONCE: usize = 8;

/// Of more files than this, a footer is read again with the rows if all of them are needed.
const FOOTERS_KEPT: usize = 100;

/// Which rows to read. With neither, all.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct ReadOptions {
    /// Keeps the rows whose bounding box meets this window.
    pub bbox: Option<Window>,
    /// Keeps the rows for which this SQL is true.
    pub condition: Option<String>,
}

/// The part of a lake that a read must look at.
#[derive(Serialize)]
#[non_exhaustive]
pub struct Selected {
    /// How many files it reads rows from.
    pub files: usize,
    /// How many row groups.
    pub row_groups: usize,
    /// Their size.
    pub bytes: u64,
    /// Their rows, of which some may not be wanted.
    pub rows_scanned: u64,
    #[serde(skip)]
    table: Table,
    #[serde(skip)]
    wanted: Wanted,
    #[serde(skip)]
    geoparquet: GeoParquet,
}

pub(crate) struct Wanted {
    pub(crate) bbox: Option<Window>,
    pub(crate) filter: Filter,
}

/// Finds what to read of any GeoParquet lake. Of one that geoshard wrote, that is all of one commit.
///
/// # Errors
/// If there is no lake, or the condition is wrong.
pub fn read(lake: &Location, options: &ReadOptions) -> Result<Selected> {
    let wanted = |schema: &TableSchema| {
        let filter =
            options.condition.as_ref().map(|sql| Filter::parse(sql, schema.declared.fields()));
        Ok::<_, LakeError>(Wanted {
            bbox: options.bbox,
            filter: filter.unwrap_or(Ok(Filter::Constant(Some(true))))?,
        })
    };
    let (folder, manifest) = snapshot::open(lake)?;
    let input = Input::from(&folder);
    let Some(manifest) = manifest else {
        let files = Input::from(lake).files(&mut Vec::new())?;
        let schema = Table::of_files(&files, &mut |_| Ok(()))?.table_schema();
        return wanted(&schema)?.select(files, &schema, GeoParquet::V1_1);
    };
    let schema = manifest.table_schema(lake)?;
    let wanted = wanted(&schema)?;
    let judge = wanted.judge_of_files(&manifest);
    let files = manifest.files.iter().filter(|file| judge(file).may_be_true);
    let files = files.map(|file| input.file(file.listed())).collect();
    drop(judge);
    wanted.select(files, &schema, manifest.layout.settings.geoparquet).map_err(|error| match error {
        LakeError::Read(geoshard_io::ReadError::Io { name, cause }) if cause.kind() == io::ErrorKind::NotFound => {
            LakeError::Refused(format!(
                "{name} is gone. If a write has replaced it, read again. If it was removed by hand, `geoshard lake compact` takes it off the manifest"
            ))
        }
        other => other,
    })
}

impl Wanted {
    fn meets(&self, bounds: Option<Bounds>) -> bool {
        let meets =
            |window: Window, own: Bounds| window.meets([own.xmin, own.ymin, own.xmax, own.ymax]);
        self.bbox.is_none_or(|window| bounds.is_some_and(|bounds| meets(window, bounds)))
    }

    fn meets_geometry(&self, wkb: &Wkb<'_>, edges: Edges) -> bool {
        match edges.bounds(wkb) {
            Some(bounds) if edges.may_cross(bounds) => {
                edges.boxes(wkb).into_iter().any(|own| self.meets(Some(own)))
            }
            bounds => self.meets(bounds),
        }
    }

    /// What the manifest tells of each file, with no footer read.
    pub(crate) fn judge_of_files<'a>(
        &'a self,
        manifest: &'a Manifest,
    ) -> impl Fn(&DataFile) -> Outcomes + 'a {
        let partition_of = manifest.partition_finder();
        move |file| {
            let span_of = |column: &Column| {
                let levels = manifest.layout.levels();
                let period = |level: &Level<'_>| level.key.and_then(PartitionKey::period);
                let finest =
                    levels.filter(|level| level.column == Some(&column.name)).min_by_key(period)?;
                let value = finest.value_of(&manifest.partitions[partition_of(file)?]);
                match (period(&finest), value.as_deref()) {
                    (Some(period), Some(name)) => Span::of_seconds(column, period.seconds(name)?),
                    (_, value) => Span::of_value(column, value),
                }
            };
            let nothing = Filter::Constant(Some(false));
            (if self.meets(file.bbox) { &self.filter } else { &nothing }).outcomes(&span_of)
        }
    }

    /// Which of a file's row groups can hold a wanted row.
    fn groups_of(&self, file: &InputFile, footer: &Footer) -> Vec<bool> {
        let (facts, mut keys) = (FileFacts::new(footer), file.listed().hive_keys());
        let layout = footer.layout_keys();
        keys.retain(|(key, _)| !layout.contains(key));
        let is_lon_lat =
            facts.geometry.as_ref().is_some_and(|column| column.foreign_crs().is_none());
        let mut extents = facts.groups.iter().map(|group| group.extent);
        let groups = footer.parquet().row_groups().iter().enumerate();
        let may_hold = |index: usize, extent| {
            let span_of = |column: &Column| match keys.iter().find(|(key, _)| *key == column.name) {
                Some((key, value)) if footer.schema().index_of(key).is_err() => {
                    Span::of_value(column, value.as_deref())
                }
                _ => group_span(footer, index, column),
            };
            let is_near = match extent {
                Some(Extent::Known { bounds, wraps: false, .. }) if is_lon_lat => {
                    self.meets(Some(bounds))
                }
                Some(Extent::Empty) => self.meets(None),
                _ => true,
            };
            is_near && self.filter.outcomes(&span_of).may_be_true
        };
        groups
            .map(|(index, group)| group.num_rows() > 0 && may_hold(index, extents.next()))
            .collect()
    }

    pub(crate) fn select(
        self,
        files: Vec<InputFile>,
        schema: &TableSchema,
        geoparquet: GeoParquet,
    ) -> Result<Selected> {
        let opened = workers::run(files.len(), FOOTERS_AT_ONCE, |index| {
            let footer = Footer::read(files[index].input(), files[index].listed().size)?;
            let is_read = self.groups_of(&files[index], &footer);
            let groups =
                footer.parquet().row_groups().iter().zip(&is_read).filter(|(_, is_read)| **is_read);
            let sizes = Vec::from_iter(
                groups.map(|(group, _)| (group.num_rows() as u64, group.compressed_size() as u64)),
            );
            // Those of a whole lake would fill the memory, and are little beside its rows.
            let is_partial = is_read.contains(&false) || files.len() <= FOOTERS_KEPT;
            let file = if is_partial {
                files[index].clone().with_footer(footer)
            } else {
                files[index].clone()
            };
            Ok((!sizes.is_empty()).then_some((file, (is_read, sizes))))
        })?;
        let (files, (is_read, sizes)): (Vec<_>, (Vec<_>, Vec<_>)) =
            opened.into_iter().flatten().unzip();
        let table = match files.is_empty() {
            true => Table::empty(schema),
            false => Table::of_files(&files, &mut |_| Ok(()))?.under(schema)?,
        };
        Ok(Selected {
            files: files.len(),
            row_groups: sizes.iter().map(Vec::len).sum(),
            bytes: sizes.iter().flatten().map(|(_, bytes)| bytes).sum(),
            rows_scanned: sizes.iter().flatten().map(|(rows, _)| rows).sum(),
            table: table.pruned(|file, group| is_read[file][group]),
            wanted: self,
            geoparquet,
        })
    }
}

impl Selected {
    pub(crate) fn into_parts(self) -> (Table, Filter) {
        (self.table, self.wanted.filter)
    }

    /// Gives `each` the wanted rows, in batches that are not empty, and counts them.
    ///
    /// # Errors
    /// The first of `each`, or if a file cannot be read, as when a commit has removed it meanwhile.
    pub fn for_each(
        &self,
        observer: &dyn Observer,
        mut each: impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<u64> {
        let table = &self.table;
        let (geometry, mut scanned, mut count) = (&table.geometry_columns()[0], 0, 0);
        let edges = geometry.edges();
        for rows in table.read(0..table.parts()) {
            check_cancelled(observer)?;
            let batch = rows?.batch;
            scanned += batch.num_rows();
            observer.progress(Stage::Reading, scanned as f64 / self.rows_scanned as f64);
            let mut is_wanted = self.wanted.filter.matches(&batch)?;
            if self.wanted.bbox.is_some() {
                for (is_wanted, bytes) in
                    is_wanted.iter_mut().zip(batch[&*geometry.name].as_binary::<i32>())
                {
                    *is_wanted = *is_wanted
                        && bytes
                            .and_then(Wkb::parse)
                            .is_some_and(|wkb| self.wanted.meets_geometry(&wkb, edges));
                }
            }
            let wanted = filter_record_batch(&batch, &BooleanArray::from(is_wanted))
                .during("select", "the rows")?;
            count += wanted.num_rows() as u64;
            if wanted.num_rows() > 0 {
                each(wanted)?;
            }
        }
        Ok(count)
    }

    /// Writes the wanted rows as GeoJSON lines, and counts them.
    ///
    /// # Errors
    /// As [`for_each`](Self::for_each). A failure of `out` is [`LakeError::Io`].
    pub fn write_lines(&self, out: &mut dyn io::Write, observer: &dyn Observer) -> Result<u64> {
        let mut lines = Vec::new();
        self.for_each(observer, |batch| {
            lines.clear();
            let written = self.table.features(&batch, &mut |feature| {
                lines.extend_from_slice(feature);
                lines.push(b'\n');
                Ok(())
            });
            written
                .and_then(|()| out.write_all(&lines))
                .and_then(|()| out.flush())
                .during("write", "the output")
        })
    }

    /// Writes the wanted rows as GeoParquet, and counts them. `file` is open for reading too.
    ///
    /// # Errors
    /// As [`write_lines`](Self::write_lines).
    pub fn write_parquet(&self, file: File, observer: &dyn Observer) -> Result<u64> {
        let mut export = Export::new(&self.table, self.geoparquet, file)?;
        let count = self.for_each(observer, |batch| export.write(batch))?;
        export.finish().map(|_| count)
    }
}
