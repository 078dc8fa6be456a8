//! The messages of one commit, and which of them a lake can take.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use geoshard_core::{Rejection, RejectionKind};
use geoshard_io::{Input, JsonFormat, Location, Place, ReadError, Reader, Table, TableSchema};
use geoshard_lake::{FeedEvent, Sent, fault_in_iceberg};
use geoshard_stream::{DeadLetter, HeldMessages, Message};

use crate::source::Source;
use crate::topics::rows::{Made, RowMaker};
use crate::{JobError, Result};

#[derive(Default)]
pub(super) struct Batch {
    held: HeldMessages,
    /// The JSON of the rows that are not their message's value.
    text: Vec<u8>,
    /// One for each message that is held.
    rows: Vec<(Option<Range<usize>>, FeedEvent)>,
    /// Of the messages that could not be decoded.
    pub(super) letters: Vec<DeadLetter>,
    pub(super) messages: u64,
    pub(super) last_message_ms: Option<u64>,
}

/// A batch, under one schema.
pub(super) struct Fitted {
    pub(super) input: Input,
    pub(super) events: Vec<FeedEvent>,
    pub(super) letters: Vec<DeadLetter>,
}

/// Parses rows of a batch.
pub(super) struct Fitter<'a> {
    pub(super) batch: &'a Arc<Batch>,
    pub(super) source: &'a Source,
    /// The description of the topic's record format.
    pub(super) format: &'a str,
    pub(super) is_iceberg: bool,
}

/// Why rows do not go with a schema.
type Misfit = String;

impl Batch {
    #[inline]
    pub(super) fn add(
        &mut self,
        message: Message<'_>,
        maker: &RowMaker,
        format: &JsonFormat,
    ) -> Result<(), Rejection> {
        let start = self.text.len();
        match maker.make(message, format, &mut self.text) {
            Err(rejection) if !rejection.blames_record() => return Err(rejection),
            Err(rejection) => self.letters.push(DeadLetter::of_message(message, &rejection)),
            Ok(Made::Nothing) => {}
            Ok(made) => {
                let sent = if maker.upsert_by.is_empty() {
                    Sent::default()
                } else {
                    Sent(message.sending())
                };
                self.held.push(message);
                let span = (made != Made::SameRow).then_some(start..self.text.len());
                self.rows.push((span, FeedEvent { sent, is_delete: made == Made::Delete }));
            }
        }
        (self.messages, self.last_message_ms) = (self.messages + 1, message.timestamp_ms());
        Ok(())
    }

    /// About the bytes of its messages. A letter counts for more, since it takes more memory.
    #[inline]
    pub(super) fn bytes(&self) -> usize {
        self.held.bytes().max(self.text.len()) + 1024 * self.letters.len()
    }

    fn json(&self, row: usize) -> &[u8] {
        self.rows[row].0.clone().map_or_else(|| self.held.value(row), |span| &self.text[span])
    }
}

impl Fitter<'_> {
    /// Leaves out the rows that cannot be parsed, and those that would turn a column of `lake` into text.
    pub(super) fn fit(&self, lake: Option<&TableSchema>) -> Result<Fitted> {
        let (mut kept, mut faults) = (Vec::from_iter(0..self.batch.rows.len()), Vec::new());
        let input = match self.attempt(&mut kept, lake, &mut faults)? {
            Ok((input, _)) => input,
            Err(reason) => {
                self.bisect(&kept, reason, &mut lake.cloned(), &mut faults)?;
                leave_out(&mut kept, &mut faults);
                self.parse(&kept, &mut faults)?.map_err(JobError::Format)?
            }
        };
        let letters = faults.iter().map(|(row, rejection)| self.batch.held.letter(*row, rejection));
        Ok(Fitted {
            input,
            events: kept.iter().map(|&row| self.batch.rows[row].1).collect(),
            letters: self.batch.letters.iter().cloned().chain(letters).collect(),
        })
    }

    /// Finds the rows at fault among some that do not fit together. Earlier rows widen the schema for later ones.
    fn bisect(
        &self,
        rows: &[usize],
        reason: Misfit,
        schema: &mut Option<TableSchema>,
        faults: &mut Vec<(usize, Rejection)>,
    ) -> Result<()> {
        if rows.len() < 2 {
            faults.extend(
                rows.first().map(|&row| (row, Rejection::new(RejectionKind::Field, reason))),
            );
            return Ok(());
        }
        for half in <[_; 2]>::from(rows.split_at(rows.len() / 2)) {
            let mut half = half.to_vec();
            match self.attempt(&mut half, schema.as_ref(), faults)? {
                Ok((_, widened)) => *schema = widened.or(schema.take()),
                Err(reason) => self.bisect(&half, reason, schema, faults)?,
            }
        }
        Ok(())
    }

    /// The rows, less those that it adds to `faults`, and the schema that they need if there are any.
    fn attempt(
        &self,
        rows: &mut Vec<usize>,
        schema: Option<&TableSchema>,
        faults: &mut Vec<(usize, Rejection)>,
    ) -> Result<Result<(Input, Option<TableSchema>), Misfit>> {
        let mut own = Vec::new();
        let parsed = self.parse(rows, &mut own)?;
        leave_out(rows, &mut own);
        faults.append(&mut own);
        let input = match parsed {
            Ok(input) if !rows.is_empty() => input,
            other => return Ok(other.map(|input| (input, None))),
        };
        let table = Table::open(std::slice::from_ref(&input), &mut |_| Ok(()));
        let table =
            table.and_then(|table| schema.map_or(Ok(table.clone()), |schema| table.under(schema)));
        // A type that the user has chosen is tried only as values are read.
        let is_typed = !self.source.options.read.types.is_empty();
        let table = table.and_then(|table| {
            table
                .read(0..if is_typed { table.parts() } else { 0 })
                .try_for_each(|rows| rows.map(drop))?;
            Ok(table.table_schema())
        });
        Ok(misfit(table)?.and_then(|widened| {
            match schema.and_then(|own| widened.turned_to_text_from(own, &self.source.options.read.types)) {
                Some((column, kind)) => {
                    Err(format!("its value does not fit the column {column:?}, which is {kind}: `type={column}=VARCHAR` makes that text"))
                }
                None => match self.is_iceberg.then(|| fault_in_iceberg(&widened, schema)).flatten() {
                    Some(fault) => Err(fault),
                    None => Ok((input, Some(widened))),
                },
            }
        }))
    }

    fn parse(
        &self,
        rows: &[usize],
        faults: &mut Vec<(usize, Rejection)>,
    ) -> Result<Result<Input, Misfit>> {
        let (batch, mut unread) = (self.batch.clone(), Vec::from(rows).into_iter());
        let mut options = self.source.with_schemas_of(Some(self.format))?;
        if rows.len() < 1000 {
            options.threads = Some(std::num::NonZeroUsize::MIN);
        }
        let reader = Reader::from_messages("the topic", move |bytes| {
            Ok(unread.next().map(|row| {
                bytes.extend_from_slice(batch.json(row));
                Place::in_topic(0, row as u64)
            }))
        });
        let reader = self.source.by_format(reader.converting(&options), Some(self.format))?;
        misfit(Location::rows_of(reader, &mut |records| {
            let row = |place: Place| place.offset.unwrap_or_default() as usize;
            faults.extend(records.iter().map(|one| (row(one.place), one.rejection.clone())));
            io::Result::Ok(())
        }))
    }
}

/// Tells a fault of the rows from one of the system.
fn misfit<T>(outcome: Result<T, ReadError>) -> Result<Result<T, Misfit>> {
    match outcome {
        Err(ReadError::Damaged { reason, .. }) => Ok(Err(reason)),
        other => Ok(Ok(other?)),
    }
}

fn leave_out(rows: &mut Vec<usize>, faults: &mut [(usize, Rejection)]) {
    faults.sort_by_key(|(row, _)| *row);
    rows.retain(|row| faults.binary_search_by_key(row, |(own, _)| *own).is_err());
}
