//! Any inputs as one Arrow table, with geometries as WKB.

mod batches;
mod columns;
mod conversion;
mod files;
mod json;
mod keys;
mod matching;
pub mod memory;
mod mixed_edges;
mod pandas;
mod parsed;
mod part;
mod paths;
mod returned;
mod schema;
mod selection;
mod sources;
mod store;
mod twins;
mod values;

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow_schema::{Schema, SchemaRef};
pub use files::InputFile;
pub use matching::name_aside;
pub(crate) use parsed::Parsed;
pub use part::{PartReader, Rows};
pub(crate) use paths::ColumnPath;
pub use schema::TableSchema;
use sources::{OnRejected, Source};

use crate::schema::plain_schema;
use crate::{GeometryColumn, Input, LateNotes, Location, ReadError, Rejected};

/// Row groups are read in parts of about this many bytes before compression.
const PART_BYTES: u64 = 16 << 20;

/// Files and directories of any [format](crate::InputFormat), read as one table in WGS 84.
///
/// Columns are matched by name in any case, get a type that holds every file's values, and are null where a file
/// lacks them. Hive keys become columns.
/// Coverings, and the keys that geoshard added to a lake, are left out. Every row that can be parsed
/// is kept, whatever its geometry.
#[derive(Clone)]
pub struct Table(Arc<Contents>);

#[derive(Clone)]
struct Contents {
    sources: Arc<[Source]>,
    /// The indices of the sources that are read.
    kept: Vec<usize>,
    parts: Vec<Vec<Piece>>,
    declared: SchemaRef,
    plain: SchemaRef,
    geometries: Vec<GeometryColumn>,
    /// By the source's index.
    targets: Arc<[columns::Targets]>,
    purpose: Purpose,
    notes: Vec<String>,
    /// Whether rows whose geometry cannot be made are still read, each with its fault.
    keeps_faults: bool,
}

/// What rows are read for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// To be laid out anew. Types are guessed, and what an earlier layout added is left out.
    Table,
    /// To be records or the names of areas, whose keys and ids depend on their names and values as the files have them.
    Records,
}

/// Some row groups of a Parquet file, or some batches of any other.
#[derive(Clone)]
struct Piece {
    source: usize,
    row_groups: Range<usize>,
}

impl Table {
    /// Reads the footers of Parquet inputs, and parses any other into batches, within the
    /// [memory](field@crate::ReadOptions::memory) and on the [threads](field@crate::ReadOptions::threads) of its options. A path
    /// of `-` is standard input. `rejected` is given the records that cannot be parsed, in order.
    ///
    /// # Errors
    /// If an input is missing, damaged or cannot be reprojected, or a column has clashing types.
    pub fn open(
        inputs: &[impl Clone + Into<Input>],
        rejected: &mut dyn FnMut(&[Rejected]) -> io::Result<()>,
    ) -> Result<Self, ReadError> {
        Self::open_for(Purpose::Table, inputs, rejected)
    }

    pub(crate) fn open_for(
        purpose: Purpose,
        inputs: &[impl Clone + Into<Input>],
        rejected: OnRejected<'_>,
    ) -> Result<Self, ReadError> {
        let (mut files, mut notes) = (Vec::new(), Vec::new());
        for input in inputs {
            files.extend(Input::from(input).files(&mut notes)?);
        }
        let mut table = Self::of_files_for(purpose, &files, rejected)?;
        Arc::make_mut(&mut table.0).notes.splice(..0, notes);
        Ok(table)
    }

    /// As [`open`](Self::open), for files that were chosen from the inputs' own.
    ///
    /// # Errors
    /// As there.
    #[doc(hidden)]
    pub fn of_files(files: &[InputFile], rejected: OnRejected<'_>) -> Result<Self, ReadError> {
        Self::of_files_for(Purpose::Table, files, rejected)
    }

    fn of_files_for(
        purpose: Purpose,
        files: &[InputFile],
        rejected: OnRejected<'_>,
    ) -> Result<Self, ReadError> {
        let late_notes = LateNotes::default();
        let sources = sources::open_all(files, purpose, rejected, &late_notes)?;
        let mut table = Self::of_sources(sources, purpose, Vec::new())?;
        for (index, source) in
            table.0.sources.iter().enumerate().filter(|(_, source)| source.conversion.is_some())
        {
            let whole = Piece { source: index, row_groups: 0..source.row_groups.len() };
            for rows in PartReader::new(table.0.clone(), vec![whole]) {
                let found = rows?.take_rejected(table.main_column())?;
                source.rejected.fetch_add(found.len() as u64, Relaxed);
                sources::report(&found, &source.name, rejected)?;
            }
        }
        let contents = Arc::make_mut(&mut table.0);
        contents.notes.extend(late_notes.all());
        contents.keeps_faults = false;
        Ok(table)
    }

    /// These columns, and no rows.
    #[doc(hidden)]
    pub fn empty(schema: &TableSchema) -> Self {
        Self(Arc::new(Contents {
            sources: [].into(),
            kept: Vec::new(),
            parts: Vec::new(),
            declared: schema.declared.clone(),
            plain: plain_schema(&schema.declared),
            geometries: schema.geometries.clone(),
            targets: [].into(),
            purpose: Purpose::Table,
            notes: Vec::new(),
            keeps_faults: false,
        }))
    }

    /// Parquet, for a reader that reports each row's fault in its turn.
    pub(crate) fn with_faults(
        files: &[InputFile],
        late_notes: &LateNotes,
    ) -> Result<Self, ReadError> {
        let sources = sources::open_all(files, Purpose::Records, &mut |_| Ok(()), late_notes)?;
        Self::of_sources(sources, Purpose::Records, Vec::new())
    }

    pub(crate) fn main_column(&self) -> usize {
        self.0.main_column()
    }

    fn of_sources(
        mut sources: Vec<Source>,
        purpose: Purpose,
        mut notes: Vec<String>,
    ) -> Result<Self, ReadError> {
        keys::rename_cell(&mut sources, &mut notes);
        notes.extend(sources.iter().filter_map(Source::note_on_mixed_types));
        let kept = Vec::from_iter(0..sources.len());
        let unified = columns::unify(&sources, &kept, None, &[], purpose)?;
        notes.extend(unified.notes);
        Ok(Self(Arc::new(Contents {
            parts: parts(&sources, &kept, &|_, _| true),
            sources: sources.into(),
            kept,
            plain: plain_schema(&unified.schema.declared),
            declared: unified.schema.declared,
            geometries: unified.schema.geometries,
            targets: unified.targets.into(),
            purpose,
            notes,
            keeps_faults: true,
        })))
    }

    /// The same columns, without the rows of each of its [`files`](Self::files) that is `unwanted`.
    #[must_use]
    pub fn without(&self, unwanted: impl Fn(&Location, &str) -> bool) -> Self {
        let (sources, mut kept) = (&self.0.sources, self.0.kept.clone());
        kept.retain(|&index| !unwanted(&sources[index].location, &sources[index].identity));
        Self(Arc::new(Contents {
            parts: parts(sources, &kept, &|_, _| true),
            kept,
            ..(*self.0).clone()
        }))
    }

    /// The same rows with only the columns at these indices. No other is read from Parquet.
    #[doc(hidden)]
    #[must_use]
    pub fn projected(&self, columns: &[usize]) -> Self {
        let project = |schema: &Schema| {
            Schema::new(Vec::from_iter(columns.iter().map(|&at| schema.fields()[at].clone())))
        };
        let declared = project(&self.0.declared).with_metadata(self.0.declared.metadata().clone());
        let (declared, plain) = (declared.into(), project(&self.0.plain).into());
        Self(Arc::new(Contents { declared, plain, ..(*self.0).clone() }))
    }

    /// The same columns, with only the row groups that are `wanted`, by their file's index and their own.
    /// [`rows`](Self::rows) still counts all.
    #[doc(hidden)]
    #[must_use]
    pub fn pruned(&self, wanted: impl Fn(usize, usize) -> bool) -> Self {
        let parts = parts(&self.0.sources, &self.0.kept, &wanted);
        Self(Arc::new(Contents { parts, ..(*self.0).clone() }))
    }

    fn kept(&self) -> impl Iterator<Item = &Source> {
        self.0.kept.iter().map(|&index| &self.0.sources[index])
    }

    /// The columns as the inputs declare them.
    pub fn declared_schema(&self) -> &SchemaRef {
        &self.0.declared
    }

    /// The columns as they are read: dictionaries and views become the plain values that they hold.
    pub fn schema(&self) -> &SchemaRef {
        &self.0.plain
    }

    /// The columns of geometries, the primary one first. There is at least one.
    #[doc(hidden)]
    pub fn geometry_columns(&self) -> &[GeometryColumn] {
        &self.0.geometries
    }

    /// The index of the column with this name, or of the only one that has it in another case.
    ///
    /// # Errors
    /// If there is none. The message lists the columns.
    pub fn column(&self, name: &str) -> Result<usize, String> {
        let names: Vec<&str> =
            self.schema().fields().iter().map(|field| field.name().as_str()).collect();
        let alike: Vec<usize> =
            (0..names.len()).filter(|&index| names[index].eq_ignore_ascii_case(name)).collect();
        let found =
            names.iter().position(|other| *other == name).or((alike.len() == 1).then(|| alike[0]));
        found.ok_or_else(|| {
            format!("there is no column {name:?}; the columns are {}", names.join(", "))
        })
    }

    /// Whether a column holds the names of areas that geoshard added to a lake among the inputs.
    pub fn is_area_column(&self, name: &str) -> bool {
        let mut holders = self.0.sources.iter().filter(|source| source.has_column(name)).peekable();
        holders.peek().is_some()
            && holders.all(|source| source.area_column.as_deref() == Some(name))
    }

    /// The names of the inputs' columns that were left out, since they only repeat a lake's covering or keys.
    #[doc(hidden)]
    pub fn layout_columns(&self) -> Vec<String> {
        let optional = self.kept().flat_map(|source| &source.optional);
        let layout = optional.filter(|(_, kind)| *kind == sources::Optional::Layout);
        layout.map(|(name, _)| name.clone()).collect()
    }

    /// How many rows it has.
    pub fn rows(&self) -> u64 {
        self.kept().map(Source::rows).sum()
    }

    /// Each file that it reads, with text that changes whenever that file does.
    pub fn files(&self) -> impl Iterator<Item = (&Location, &str)> {
        self.kept().map(|source| (&*source.location, source.identity.as_str()))
    }

    /// What a user should know of how the inputs were read.
    pub fn notes(&self) -> &[String] {
        &self.0.notes
    }

    /// How many parts there are. Parts are in order, and threads can read one each.
    pub fn parts(&self) -> usize {
        self.0.parts.len()
    }

    /// Reads some parts, in batches of a few megabytes at most.
    pub fn read(&self, parts: Range<usize>) -> PartReader {
        PartReader::new(self.0.clone(), self.0.parts[parts].concat())
    }
}

impl Contents {
    /// Only a [projected](Table::projected) table may lack it.
    fn has_geometry(&self) -> bool {
        self.plain.fields().find(&self.geometries[0].name).is_some()
    }

    fn main_column(&self) -> usize {
        self.plain.index_of(&self.geometries[0].name).unwrap_or_default()
    }
}

fn parts(
    sources: &[Source],
    kept: &[usize],
    wanted: &dyn Fn(usize, usize) -> bool,
) -> Vec<Vec<Piece>> {
    let (mut parts, mut filled): (Vec<Vec<Piece>>, u64) = (Vec::new(), PART_BYTES);
    for &source in kept {
        let groups = sources[source].row_groups.iter().enumerate();
        for (group, &(_, bytes)) in groups.filter(|(group, _)| wanted(source, *group)) {
            if filled >= PART_BYTES {
                parts.push(Vec::new());
                filled = 0;
            }
            filled += bytes;
            let last = parts.len() - 1;
            match parts[last].last_mut() {
                Some(piece) if (piece.source, piece.row_groups.end) == (source, group) => {
                    piece.row_groups.end += 1
                }
                _ => parts[last].push(Piece { source, row_groups: group..group + 1 }),
            }
        }
    }
    parts
}

#[cfg(test)]
mod schema_tests;
#[cfg(test)]
mod tests;
