//! Loading inputs into a lake, so that it has each of their rows once.

pub(crate) mod earlier_types;
mod feed;
mod fit;
mod guards;
mod hashers;
mod inputs;
mod intake;
mod lake_rows;
mod misread;
mod new_rows;
mod old_rows;
mod receipts;
mod repeats;
mod row_hash;
mod successors;
mod unrecorded;

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;

pub use feed::{
    Feed, FeedEvent, FeedRows, Sent, stored_letters, stored_offsets, stored_topic_options,
};
pub(crate) use fit::fit;
use geoshard_io::{Input, InputFile, Location, Rejected, Rows, Table};
pub(crate) use guards::refuse_metres;
use hashers::Hasher;
use inputs::{BatchDigests, Listing, Opened, Taken};
pub use intake::Intake;
use lake_rows::LakeRows;
use new_rows::NewRows;
use old_rows::OldRows;
pub(crate) use unrecorded::keep_sample;

use crate::commit::{self, Writer};
use crate::error::Result;
use crate::manifest::{By, DataFile, Layout, RowDigests};
use crate::write::workers::lock;
use crate::write::{
    Selection, Start, Transaction, check_cancelled, layout, naming, no_rows, without_returned_keys,
};
use crate::{
    LakeError, MaxRejects, Mode, Observer, Operation, Partitioning, WriteOptions, Written,
};

/// Writes the rows of `inputs` to a lake of balanced, clustered GeoParquet files, in one commit.
///
/// # Errors
/// If an option is wrong, an input cannot be read, what is at `lake` rules it out, or a write fails.
pub fn write(
    inputs: &[impl Clone + Into<Input>],
    lake: &Location,
    options: &WriteOptions,
    observer: &dyn Observer,
) -> Result<Written> {
    write_with_feeds(&Vec::from_iter(inputs.iter().map(Input::from)), &[], lake, options, observer)
}

/// As [`write()`], also from inputs that go on.
///
/// # Errors
/// As there.
pub fn write_with_feeds(
    inputs: &[Input],
    feeds: &[&dyn Feed],
    lake: &Location,
    options: &WriteOptions,
    observer: &dyn Observer,
) -> Result<Written> {
    options.check()?;
    if options.replace_partitions && !feeds.is_empty() {
        let reason = "`replace_partitions=` needs all of a partition's rows, and a topic gives only its new ones";
        return Err(LakeError::Option(reason.into()));
    }
    let (mut pipes, reported) = (HashMap::new(), Mutex::new(0));
    commit::retrying(lake, options, |writer| {
        // Another attempt meets the same rejected records first.
        let met = Mutex::new(0);
        let report = |records: &[Rejected]| {
            let (mut met, mut reported) = (lock(&met), lock(&reported));
            let repeated = records.len().min(*reported - *met);
            *met += records.len();
            *reported = (*reported).max(*met);
            observer.rejected(&records[repeated..])
        };
        let repeat = options
            .batch_id
            .as_ref()
            .zip(writer.base())
            .filter(|(id, base)| base.sources.batches.contains(id));
        if let Some((id, base)) = repeat.filter(|_| options.mode == Mode::Append) {
            return Ok(Written::new(&base.layout, &[], vec![repeated_batch(id)]));
        }
        if options.is_continuous && !options.upsert_by.is_empty() {
            // It would stop at the first row that it replaced, which may be days later.
            writer.refuse_replacing(options.no_readers)?;
        }
        let listing = Listing::of(inputs, &mut pipes)?;
        let start = Start::check(&writer, options, &listing.files)?;
        let own_layout = listing.own_layout(&writer);
        let reprojects = listing.files.iter().any(InputFile::is_read_as_projected);
        let appended_to = writer.base().filter(|_| options.appends());
        let schema = appended_to.map(|base| base.table_schema(lake)).transpose()?;
        let mut opened =
            inputs::open(&writer, listing, feeds, (options, schema.as_ref()), observer, &report)?;
        opened
            .table
            .iter()
            .for_each(|table| inputs::note_keys_in_paths(table, inputs, lake, &mut opened.notes));

        if own_layout.is_some() && reprojects && opened.rejected == 0 {
            guards::refuse_degrees(&writer)?;
        }

        let load = Load {
            options,
            observer,
            operation: operation_of(&writer, options),
            digests: Mutex::default(),
        };
        match schema {
            Some(schema) => {
                let mut transaction = Transaction::on_lake(writer, options)?;
                transaction.set_schema(&schema);
                load.append(transaction, opened)
            }
            None => load.afresh(writer, start, opened, own_layout.as_ref()),
        }
    })
}

pub(crate) fn repeated_batch(id: &str) -> String {
    format!("The lake has taken batch {id:?} before, so it is left out.")
}

fn known_rows(count: u64) -> String {
    format!(
        "Rows of the inputs that the lake has taken before are left out: {count}. `again=` adds them once more."
    )
}

pub(crate) fn operation_of(writer: &Writer, options: &WriteOptions) -> Operation {
    match writer.base() {
        None => Operation::Create,
        Some(_) if !options.appends() => Operation::Overwrite,
        Some(_) if options.replace_partitions => Operation::ReplacePartitions,
        Some(_) if options.upsert_by.is_empty() => Operation::Append,
        Some(_) => Operation::Upsert,
    }
}

struct Load<'a> {
    options: &'a WriteOptions,
    observer: &'a dyn Observer,
    operation: Operation,
    digests: Mutex<BatchDigests>,
}

impl Load<'_> {
    fn afresh(
        self,
        writer: Writer,
        start: Start,
        mut opened: Opened,
        own_layout: Option<&Layout>,
    ) -> Result<Written> {
        let table = opened.table.take().filter(|table| table.rows() > 0);
        self.check_rejects(&writer, &opened, table.as_ref().map_or(0, Table::rows))?;
        let table = table.ok_or_else(|| match opened.rejected {
            0 => no_rows(),
            _ => LakeError::Refused(
                "every record was rejected, and a lake needs at least one row".into(),
            ),
        })?;
        table.check_positions(None)?;
        let keys = self.options.partitioning.iter().filter_map(Partitioning::keys).flatten();
        let keys = Vec::from_iter(keys.filter_map(|key| key.resolve(table.schema().fields()).ok()));
        let time_keys = keys.iter().filter_map(|(key, _)| Some((key.period_name()?, key)));
        let table = writer.storable(without_returned_keys(&table, &Vec::from_iter(time_keys))?)?;
        let mut transaction = Transaction::afresh(writer, start, self.options, &table, own_layout)?;
        self.check_replacing(&transaction)?;
        let new = self.new_rows(&transaction, &table, &mut opened)?;
        // A feed has deleted all that it had added.
        if new.count == 0 && transaction.writer.base().is_none() {
            return Ok(Written::new(&transaction.commit.next.layout, &[], opened.notes));
        }
        let area_column = inputs::area_column(&transaction.commit.next).map(str::to_owned);
        let sieve = self.sieve(&new, &opened, area_column.as_deref());
        let ingested =
            transaction.ingest(&[Selection { table: &table, sieve: &sieve }], self.observer)?;
        drop(sieve);
        guards::refuse_files_in_metres(&ingested, &opened.taken)?;
        transaction.anomalies = ingested.anomalies;
        // A sink there could not rename a key, so it takes the names that any later value fits.
        let is_final = self.options.is_continuous && transaction.has_listing_readers();
        let values = ingested.values.iter().cloned().chain(is_final.then_some(None));
        transaction.choose_layout(&table, &Vec::from_iter(values))?;
        transaction.set_schema(&table.table_schema());
        transaction.add(ingested, &table, self.observer)?;
        self.finish(transaction, opened, new.count)
    }

    fn append(self, mut transaction: Transaction, mut opened: Opened) -> Result<Written> {
        self.check_replacing(&transaction)?;
        let Some(given) = opened.table.take().filter(|table| table.rows() > 0) else {
            self.check_rejects(&transaction.writer, &opened, 0)?;
            return self.finish(transaction, opened, 0);
        };
        guards::refuse_other_topic_columns(&transaction, &given, self.options)?;
        let (table, changes) = match fit(&mut transaction, &given, self.options) {
            Err(LakeError::Read(_))
                if unrecorded::has_every_row(
                    &transaction,
                    &given,
                    &opened.taken,
                    self.observer,
                )? =>
            {
                // Their rows have no hashes under the lake's schema, so they get no receipts.
                opened.taken.clear();
                opened.notes.push(known_rows(given.rows()));
                return self.finish(transaction, opened, 0);
            }
            fitted => fitted?,
        };
        if opened.geometry_from.is_none() && !self.options.is_continuous {
            guards::refuse_other_geometry(&transaction, &given)?;
        }
        let mut new = self.new_rows(&transaction, &table, &mut opened)?;
        if self.options.is_continuous {
            old_rows::leave_out_overtaken(&mut transaction, &table.table_schema(), &mut new)?;
            new.leave_out_unmatched();
        }
        self.check_rejects(&transaction.writer, &opened, new.count)?;

        let area_column = inputs::area_column(&transaction.commit.next).map(str::to_owned);
        let sieve = self.sieve(&new, &opened, area_column.as_deref());
        let selection = Selection { table: &table, sieve: &sieve };
        if self.operation != Operation::Append {
            keep_sample(&mut transaction, self.observer)?;
        }
        if new.count == 0 && !new.has_ids() {
            // For the receipts alone.
            transaction.ingest(&[selection], self.observer)?;
        } else {
            let old = OldRows::find(
                &mut transaction,
                &table.table_schema(),
                &new,
                &opened.cut_rows,
                self.observer,
            )?;
            self.add(&mut transaction, selection, &opened.taken, &old, &changes)?;
        }
        drop(sieve);
        self.finish(transaction, opened, new.count)
    }

    fn new_rows(
        &self,
        transaction: &Transaction,
        table: &Table,
        opened: &mut Opened,
    ) -> Result<NewRows> {
        let lake = LakeRows::new(transaction, table.table_schema(), self.observer)?;
        let held = repeats::find(&lake, table, &mut opened.taken, self.options, &mut opened.notes)?;
        let new =
            NewRows::find(table, &opened.taken, &held, &self.options.upsert_by, self.observer)?;
        let known = opened.taken.iter().enumerate().map(|(index, one)| match held.get(&index) {
            _ if one.known_rows == u64::MAX => 0,
            Some(held) => held.iter().filter(|&&is_held| is_held).count() as u64,
            None => one.known_rows,
        });
        let known: u64 = known.sum();
        opened.notes.extend((known > 0).then(|| known_rows(known)));
        Ok(new)
    }

    /// Writes the new rows, with the rest of each file that loses some. If the schema or the keys must change,
    /// that is every file.
    fn add(
        &self,
        transaction: &mut Transaction,
        new: Selection<'_>,
        taken: &[Taken],
        old: &OldRows<'_>,
        changes: &[String],
    ) -> Result<()> {
        let (table, schema) = (new.table, new.table.table_schema());
        let ingest_with = |transaction: &Transaction, files: &[DataFile]| {
            let (older, sieve) = (transaction.rows_of(files, &schema)?, |_, _, rows: &Rows| {
                old.staying(files, rows)
            });
            let older = older.iter().map(|table| Selection { table, sieve: &sieve });
            transaction.ingest(&Vec::from_iter(older.chain([new])), self.observer)
        };
        let mut ingested = ingest_with(transaction, &[])?;
        transaction.anomalies = ingested.anomalies;
        if !self.options.is_continuous {
            guards::refuse_files_in_metres(&ingested, taken)?;
        }
        if self.options.replace_partitions {
            remove_partitions(transaction, table, &ingested.values)?;
        }
        let faults = naming::faults_among(transaction.next(), &ingested.values);
        let mut files = transaction.evolve(table, changes, &faults, self.options, self.observer)?;
        if !old.paths.is_empty() {
            files.extend(transaction.remove(|file| old.paths.contains(&file.path)));
        }
        if !files.is_empty() {
            drop(ingested);
            ingested = ingest_with(transaction, &files)?;
        }
        transaction.set_schema(&schema);
        transaction.add(ingested, table, self.observer)
    }

    /// Keeps the new rows, and sums up all for their files' receipts.
    fn sieve<'a>(
        &'a self,
        new: &'a NewRows,
        opened: &'a Opened,
        area_column: Option<&'a str>,
    ) -> impl Fn(usize, usize, &Rows) -> Result<Option<arrow_array::BooleanArray>> + Sync + 'a {
        move |part, start, rows| {
            if opened.taken[rows.file_index].needs_digests() {
                let digests = RowDigests::of(&Hasher::exact(area_column).of_rows(&rows.batch)?);
                lock(&self.digests).insert((rows.file_index, part, start), digests);
            }
            Ok(new.among(part, start, rows.batch.num_rows()))
        }
    }

    fn check_rejects(&self, writer: &Writer, opened: &Opened, rows: u64) -> Result<()> {
        let (rejected, records) = (opened.rejected, opened.rejected + rows);
        let is_allowed = match self.options.max_rejects {
            Some(MaxRejects::Count(most)) => rejected <= most,
            Some(MaxRejects::Share(most)) => rejected as f64 <= most * records as f64,
            None => rejected == 0 || writer.base().is_none(),
        };
        is_allowed.then_some(()).ok_or_else(|| LakeError::Rejects {
            lake: writer.lake.to_string(),
            rejected,
            records,
        })
    }

    fn check_replacing(&self, transaction: &Transaction) -> Result<()> {
        match self.options.replace_partitions && transaction.commit.next.layout.partitioning == By::AdaptiveCell {
            true => Err(LakeError::Refused(
                "`replace_partitions=` needs a lake that is partitioned by a column, by areas or by fixed cells".into(),
            )),
            false => Ok(()),
        }
    }

    fn finish(
        self,
        mut transaction: Transaction,
        mut opened: Opened,
        new_rows: u64,
    ) -> Result<Written> {
        check_cancelled(self.observer)?;
        transaction.notes.splice(..0, std::mem::take(&mut opened.notes));
        let sources = &mut transaction.next().sources;
        let sample = std::mem::take(&mut sources.sample);
        *sources = opened.into_sources(&lock(&self.digests));
        if !sample.is_empty() {
            sources.sample = sample;
        }
        // Only a row proves the columns of a position or an id.
        let is_proven = |(topic, own): &&(String, serde_json::Value)| {
            let is_as_before = |key| {
                sources.topic_options.get(topic).is_some_and(|stored| stored[key] == own[key])
            };
            new_rows > 0 || ["format", "upsert_by"].into_iter().all(is_as_before)
        };
        let proven = self.options.topic_options.as_ref().filter(is_proven).cloned();
        sources.topic_options.extend(proven);
        self.options.batch_id.iter().filter(|_| new_rows > 0).for_each(|id| sources.add_batch(id));
        transaction.finish(self.operation, new_rows)
    }
}

fn remove_partitions(
    transaction: &mut Transaction,
    table: &Table,
    values: &[Option<String>],
) -> Result<()> {
    if let Some(column) =
        layout::retyped_key(&transaction.commit.next, &transaction.schema()?, table)
    {
        return Err(LakeError::Refused(format!(
            "column {column:?} has another type here than in the lake, so `replace_partitions=` cannot match their values"
        )));
    }
    if transaction.commit.next.files.iter().any(DataFile::is_foreign) {
        return Err(LakeError::Refused(format!(
            "another engine has written files of {}, so `replace_partitions=` needs `geoshard lake compact` first",
            transaction.lake()
        )));
    }
    transaction.forget_missing()?;
    let (next, values) = (transaction.next(), HashSet::<_>::from_iter(values));
    next.partitions
        .iter_mut()
        .filter(|partition| values.contains(&partition.value))
        .for_each(|partition| partition.uncut());
    let partition_of = next.partition_finder();
    let is_replaced =
        |file: &&DataFile| partition_of(file).is_some_and(|at| next.partitions[at].is_uncut);
    let paths: HashSet<String> =
        next.files.iter().filter(is_replaced).map(|file| file.path.clone()).collect();
    drop(partition_of);
    transaction.remove(|file| paths.contains(&file.path));
    Ok(())
}
