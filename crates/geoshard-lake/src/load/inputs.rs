//! Which of the inputs' files and rows a write takes, and the receipts that it leaves for them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::ops::Range;
use std::sync::Arc;

use geoshard_io::{Input, InputFile, InputFormat, Location, Rejected, Table, TableSchema};
use xxhash_rust::xxh3::xxh3_64;

use super::feed::{Feed, FeedEvent};
use super::intake::Intake;
use super::receipts::{Known, Receipts};
use super::successors::Past;
use crate::commit::Writer;
use crate::error::Result;
use crate::manifest::{By, Digest, Layout, Manifest, Offsets, Receipt, RowDigests, Sources};
use crate::write::{Budget, check_cancelled, workers};
use crate::{CommitSummary, LakeError, Mode, Observer, WriteOptions, snapshot};

/// The files that the inputs stand for.
#[derive(Default)]
pub(super) struct Listing {
    pub(super) files: Vec<InputFile>,
    lakes: Vec<InputLake>,
    pub(super) notes: Vec<String>,
}

/// An input that is a whole lake of ours.
struct InputLake {
    sources: Sources,
    layout: Layout,
    commits: Vec<CommitSummary>,
    /// The indices of its files.
    files: Range<usize>,
}

/// One file of the table that is written.
pub(super) struct Taken {
    pub(super) receipt: Option<Receipt>,
    /// For a file of a directory, that directory, and all that it holds now.
    folder: Option<(String, Arc<HashSet<String>>)>,
    /// For a file of a lake of ours.
    pub(super) past: Option<Past>,
    is_parquet: bool,
    pub(super) format: Option<InputFormat>,
    /// How many of its first rows the lake has.
    pub(super) known_rows: u64,
    /// Whether a lake that did not record its sources may have rows of it.
    pub(super) is_unknown: bool,
    /// For a feed's rows.
    pub(super) events: Option<Vec<FeedEvent>>,
}

pub(super) struct Opened {
    /// `None` if nothing is left to read.
    pub(super) table: Option<Table>,
    pub(super) taken: Vec<Taken>,
    /// The hashes of the lake's rows that were read while they were half written.
    pub(super) cut_rows: Vec<u64>,
    pub(super) rejected: u64,
    /// The columns that the options name for the geometry, if any.
    pub(super) geometry_from: Option<Vec<String>>,
    /// The lake's record, but for the receipts of `taken`.
    sources: Sources,
    pub(super) notes: Vec<String>,
}

impl Listing {
    /// `pipes` keeps what can be read only once for another attempt.
    pub(super) fn of(inputs: &[Input], pipes: &mut HashMap<usize, InputFile>) -> Result<Self> {
        let mut listing = Self::default();
        for (index, input) in inputs.iter().enumerate() {
            if let Some(copy) = pipes.get(&index) {
                listing.files.push(copy.clone());
                continue;
            }
            let (files, manifest) = snapshot::files_of(input, &mut listing.notes)?;
            pipes.extend(
                files
                    .first()
                    .filter(|file| file.address().is_none())
                    .map(|copy| (index, copy.clone())),
            );
            if let Some(own) = manifest {
                listing.lakes.push(InputLake {
                    sources: own.sources_to_inherit(input)?,
                    layout: own.layout,
                    commits: own.commits,
                    files: listing.files.len()..listing.files.len() + files.len(),
                });
            }
            listing.files.extend(files);
        }
        Ok(listing)
    }

    /// If any of its files is the lake's own, the layout that it was written under.
    pub(super) fn own_layout(&self, writer: &Writer) -> Option<Layout> {
        let first =
            self.own_files(&writer.lake, writer.base()).into_iter().position(|is_own| is_own)?;
        let of_version = self.lakes.iter().find(|lake| lake.files.contains(&first));
        of_version.map(|lake| &lake.layout).or(writer.base().map(|own| &own.layout)).cloned()
    }

    /// Which of its files are the lake's own, or in an Iceberg table once were.
    pub(super) fn own_files(&self, lake: &Location, stored: Option<&Manifest>) -> Vec<bool> {
        let root = format!("{}/", lake.address().trim_end_matches('/'));
        let is_own = |file: &InputFile| {
            let (address, listed) = (file.address()?, &file.listed().path);
            // An Iceberg table's files do not lie at their paths in its snapshot.
            let in_table = || {
                Some(&**listed)
                    .filter(|_| lake.is_snapshot() && lake.join(listed).address() == address)
            };
            let (stored, path) = (stored?, in_table().or(address.strip_prefix(&root))?);
            (stored.file(path).is_some() || (lake.is_snapshot() && path.starts_with("data/")))
                .then_some(())
        };
        self.files.iter().map(|file| is_own(file).is_some()).collect()
    }
}

pub(super) fn area_column(manifest: &Manifest) -> Option<&str> {
    manifest
        .layout
        .partitioning
        .column()
        .filter(|_| matches!(manifest.layout.partitioning, By::Area { .. }))
}

/// Counts each file's rejected records, and passes over those that an earlier write has reported.
#[derive(Default)]
struct Tally {
    /// How many there are, and the last one's digest.
    seen: (u64, Digest<u64>),
    reported: (u64, Digest<u64>),
}

impl Tally {
    fn is_new(&mut self, record: &Rejected) -> bool {
        self.seen = (self.seen.0 + 1, Digest(xxh3_64(&record.bytes)));
        // The last may have been half a line, which is now whole.
        self.seen.0 >= self.reported.0 && self.seen != self.reported
    }
}

/// Opens the files that the lake lacks any of, and the feeds from where it left them. `schema` is the lake's,
/// if this is an append. `report` is given the rejected records.
pub(super) fn open(
    writer: &Writer,
    listing: Listing,
    feeds: &[&dyn Feed],
    (options, schema): (&WriteOptions, Option<&TableSchema>),
    observer: &dyn Observer,
    report: &dyn Fn(&[Rejected]) -> io::Result<()>,
) -> Result<Opened> {
    let is_own = listing.own_files(&writer.lake, writer.base());
    let (nothing, mut sources) = (Sources::default(), Sources::default());
    let lake_of = |index: usize| listing.lakes.iter().find(|lake| lake.files.contains(&index));
    // An earlier version of a table shares files with it, and has a record of its own.
    let is_own_part = |at: usize| is_own[at] && lake_of(at).is_none();
    match writer.base() {
        Some(_) if options.appends() && is_own.contains(&true) => {
            return Err(LakeError::Refused(format!(
                "the input is in {}, so `append=` would double its rows",
                writer.lake
            )));
        }
        Some(base) if options.appends() || (0..is_own.len()).any(is_own_part) => {
            sources = base.sources_to_inherit(&writer.lake)?;
        }
        _ => listing.lakes.iter().for_each(|lake| sources.inherit(&lake.sources)),
    }
    let skips = options.mode == Mode::Append && !options.replace_partitions;
    let stored = if skips && writer.base().is_some() { &sources } else { &nothing };
    let is_partial = stored.is_partial;
    let receipts = Receipts::new(
        stored,
        !options.upsert_by.is_empty(),
        schema,
        writer.base().and_then(area_column),
    );
    let is_temporary = |file: &InputFile| {
        options
            .temporary
            .as_ref()
            .zip(file.input().local_path())
            .is_some_and(|(folder, path)| path.starts_with(folder))
    };
    let judged = workers::run(
        listing.files.len(),
        Budget::new(options.memory, options.threads)?.workers,
        |index| {
            check_cancelled(observer)?;
            let file = &listing.files[index];
            (!is_own[index] && !is_temporary(file))
                .then(|| receipts.judge(file, lake_of(index).is_some()))
                .transpose()
        },
    )?;

    let (mut files, mut taken, mut cut_rows, mut notes) =
        (Vec::new(), Vec::new(), Vec::new(), listing.notes);
    let (mut tallies, mut contents, listed) = (HashMap::new(), HashSet::new(), listing.files.len());
    let paths = Arc::new(HashSet::from_iter(listing.files.iter().filter_map(InputFile::address)));
    let mut geometry_from = None;
    for (index, (file, judged)) in listing.files.into_iter().zip(judged).enumerate() {
        let (known, receipt) =
            judged.map_or((Known::Nothing, None), |(known, receipt)| (known, Some(receipt)));
        let is_copy = skips && receipt.as_ref().is_some_and(|own| !contents.insert(own.content));
        let (known_rows, reported) = match known {
            _ if is_copy => continue,
            Known::Everything => continue,
            Known::Nothing => Default::default(),
            Known::Start(earlier) => (earlier.rows.rows, (earlier.rejected, earlier.last_rejected)),
            Known::StartWithCutRow(earlier) => {
                cut_rows.push(earlier.rows.last_row.0);
                (earlier.rows.rows.saturating_sub(1), (earlier.rejected, earlier.last_rejected))
            }
            Known::EverythingByStamp => (u64::MAX, (u64::MAX, Digest(0))),
        };
        tallies.insert(file.input().to_string(), Tally { reported, ..Tally::default() });
        let is_unknown = is_partial && receipt.is_some() && matches!(known, Known::Nothing);
        let under = Some(&file.listed().path).filter(|path| !path.is_empty());
        let folder = under
            .and_then(|path| Some((file.address()?.strip_suffix(path)?.to_owned(), paths.clone())));
        geometry_from =
            Some(file.named_columns()).filter(|names| !names.is_empty()).or(geometry_from);
        let is_parquet = file.listed().looks_like_parquet();
        let format = file.input().format();
        taken.push(Taken {
            receipt,
            folder,
            past: lake_of(index).map(|lake| Past::of(&file.listed().path, &lake.commits)),
            is_parquet,
            format,
            known_rows,
            is_unknown,
            events: None,
        });
        files.push(file);
    }
    let left_out =
        listed - files.len() + taken.iter().filter(|one| one.known_rows == u64::MAX).count();
    notes.extend((left_out > 0).then(|| {
        format!("Input files whose content the lake has taken before are left out: {left_out} of {listed}. `again=` adds them once more.")
    }));

    let mut rejected = 0;
    let mut on_rejected = |records: &[Rejected]| {
        let is_new = |record: &&Rejected| {
            tallies.get_mut(&*record.file).is_none_or(|tally| tally.is_new(record))
        };
        let new = Vec::from_iter(records.iter().filter(is_new).cloned());
        rejected += new.len() as u64;
        report(&new)
    };
    // A topic that is named twice, or by both sides of a migration, is read once.
    let mut offsets =
        if options.mode == Mode::AppendAgain { Offsets::new() } else { sources.topics.clone() };
    let mut letters = Vec::new();
    for feed in feeds {
        let rows = feed
            .read(&offsets, &Intake { writer, options, schema }, &mut on_rejected)
            .map_err(LakeError::Feed)?;
        let is_unknown =
            is_partial && rows.offsets.keys().all(|topic| !offsets.contains_key(topic));
        offsets.extend(rows.offsets);
        letters.push((rows.landed_letters, rows.new_letters));
        if !rows.events.is_empty() {
            files.extend(rows.input.files(&mut notes)?);
            taken.push(Taken {
                receipt: None,
                folder: None,
                past: None,
                is_parquet: false,
                format: None,
                known_rows: 0,
                is_unknown,
                events: Some(rows.events),
            });
        }
    }
    sources.topics.extend(offsets);
    letters.iter().for_each(|(landed, new)| _ = sources.change_letters(landed, new));
    let table =
        (!files.is_empty()).then(|| Table::of_files(&files, &mut on_rejected)).transpose()?;
    for (receipt, file) in
        taken.iter_mut().zip(&files).filter_map(|(one, file)| Some((one.receipt.as_mut()?, file)))
    {
        (receipt.rejected, receipt.last_rejected) = tallies[&file.input().to_string()].seen;
    }
    notes.extend(table.iter().flat_map(Table::notes).cloned());
    Ok(Opened { table, taken, cut_rows, rejected, geometry_from, sources, notes })
}

/// Each batch's digests, by its file, its part and its first row there.
pub(super) type BatchDigests = BTreeMap<(usize, usize, usize), RowDigests>;

impl Taken {
    pub(super) fn name(&self) -> &str {
        self.receipt.as_ref().and_then(|receipt| receipt.path.as_deref()).unwrap_or("the input")
    }

    /// Whether it is a data set by itself. One file of a folder of Parquet may have all the stray rows of the rest.
    pub(super) fn stands_alone(&self) -> bool {
        self.receipt.is_some() && !(self.folder.is_some() && self.is_parquet)
    }

    pub(super) fn needs_digests(&self) -> bool {
        self.receipt.is_some()
    }

    /// The directory that it was listed in.
    pub(super) fn folder(&self) -> Option<&str> {
        self.folder.as_ref().map(|(folder, _)| &**folder)
    }

    /// Whether the file that was at this path has left that directory.
    pub(super) fn folder_has_lost(&self, path: &str) -> bool {
        self.folder
            .as_ref()
            .is_some_and(|(folder, now)| path.starts_with(folder) && !now.contains(path))
    }
}

impl Opened {
    /// The lake's record once it has these rows.
    pub(super) fn into_sources(mut self, digests: &BatchDigests) -> Sources {
        for (&(file, ..), batch) in digests {
            self.taken[file].receipt.iter_mut().for_each(|receipt| {
                receipt.rows = std::mem::take(&mut receipt.rows).followed_by(batch.clone())
            });
        }
        self.sources.geometry_from = self.geometry_from.unwrap_or(self.sources.geometry_from);
        let receipts = self.taken.into_iter().filter_map(|one| one.receipt);
        self.sources
            .files
            .extend(receipts.filter(|receipt| receipt.rows.rows + receipt.rejected > 0));
        self.sources
    }
}

/// Hive keys count only below an input, but DuckDB takes them from a whole path.
pub(super) fn note_keys_in_paths(
    table: &Table,
    inputs: &[Input],
    lake: &Location,
    notes: &mut Vec<String>,
) {
    let keys = |location: &Location| {
        let path = location.to_string();
        Vec::from_iter(
            path.split(['/', '\\']).filter_map(|part| Some(part.split_once('=')?.0.to_owned())),
        )
    };
    if let Some(key) =
        inputs.iter().flat_map(|input| keys(input)).find(|key| table.column(key).is_err())
    {
        notes.push(format!("An input's own path has the key {key:?}, which does not become a column. Give the directory above it to keep it."));
    }
    if let Some(key) = keys(lake).first() {
        notes.push(format!(
            "The lake's own path has the key {key:?}, which DuckDB reads as a column of every row."
        ));
    }
}
