//! Which of a batch's rows a lake can take. It parses them together, and looks closer only if that fails.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::sync::Arc;

use geoshard_core::{Rejection, RejectionKind};
use geoshard_io::{Input, Location, Place, ReadError, Reader, Table, TableSchema};
use geoshard_lake::{FeedEvent, Intake, LakeError};
use geoshard_stream::DeadLetter;
use serde_json::value::RawValue;

use super::batch::Batch;
use crate::source::Source;
use crate::{JobError, Result};

/// In a column's first commit, a type stands against one value in so many, and against no more than so many.
const ROWS_FOR_EACH_STRAY: usize = 10;
const MOST_STRAYS: usize = 1000;

/// How many rows are asked what type a column should have.
const WITNESSES: usize = 5;

/// A batch, under one schema.
pub(super) struct Fitted {
    pub(super) input: Input,
    pub(super) events: Vec<FeedEvent>,
    pub(super) letters: Vec<DeadLetter>,
    /// A column that a new lake needs for its partitions, and that no row has.
    pub(super) unknown_key: Option<String>,
    /// Why no row has the members for a position, which a new lake needs too.
    pub(super) position_fault: Option<String>,
}

pub(super) struct Fitter<'a> {
    batch: &'a Arc<Batch>,
    source: &'a Source,
    /// The description of the topic's record format.
    format: &'a str,
    lake: &'a Intake<'a>,
    /// What is left of some rows, in place of their JSON.
    remains: Arc<HashMap<usize, Remains>>,
}

#[derive(Clone)]
struct Remains {
    json: Vec<u8>,
    is_delete: bool,
}

/// Why rows do not go with a schema.
type Misfit = String;

#[derive(PartialEq)]
enum Fault {
    Unparsed(String),
    Misfit(Misfit),
}

type Faults = Vec<(usize, Rejection)>;

/// Rows that go with a schema, and the same as a table if there are any.
type Fit = (Input, Option<Table>);

impl<'a> Fitter<'a> {
    pub(super) fn new(
        batch: &'a Arc<Batch>,
        source: &'a Source,
        format: &'a str,
        lake: &'a Intake<'a>,
    ) -> Self {
        Self { batch, source, format, lake, remains: Arc::default() }
    }

    /// Leaves out the rows that cannot be parsed or stored, and those that would turn a column into text.
    pub(super) fn fit(mut self) -> Result<Fitted> {
        let (mut kept, mut faults) = (Vec::from_iter(0..self.batch.rows()), Faults::new());
        let mut schema = self.lake.schema().cloned();
        let mut fit = self.attempt(&mut kept, schema.as_ref(), &mut faults)?;
        let parsed = kept.len();
        match &fit {
            Err(reason) => {
                self.bisect(&kept, reason.clone(), &mut schema, &mut faults, usize::MAX)?
            }
            Ok((_, Some(table))) => {
                let (strays, widened) = self.strays(&kept, table.table_schema())?;
                faults.extend(strays);
                schema = widened;
            }
            Ok((_, None)) => {}
        }
        leave_out(&mut kept, &mut faults);
        let is_changed = kept.len() < parsed;
        if self.keep_upserts(&mut kept, &mut schema, &mut faults)? || is_changed || fit.is_err() {
            fit = self.attempt(&mut kept, self.lake.schema(), &mut faults)?;
        }
        let (mut input, table) = match fit {
            Ok(fit) => fit,
            // No row is at fault by itself, so a column becomes text after all.
            Err(_) => (self.parse(&kept, &mut faults)?.map_err(JobError::Format)?, None),
        };
        let unknown_key = table.as_ref().and_then(|own| self.lake.unknown_key(&own.table_schema()));
        let first_rows = table.as_ref().filter(|_| self.lake.schema().is_none());
        let position_fault =
            first_rows.and_then(|own| own.check_positions(None).err()).map(|own| own.to_string());
        let unstorable =
            table.map(|table| self.lake.unstorable(&table)).transpose()?.unwrap_or_default();
        if !unstorable.is_empty() {
            faults.extend(unstorable.into_iter().map(|(at, reason)| (kept[at], rejection(reason))));
            leave_out(&mut kept, &mut faults);
            input = self.parse(&kept, &mut faults)?.map_err(JobError::Format)?;
        }
        let letters = faults.iter().map(|(row, rejection)| {
            self.batch.letter(
                *row,
                rejection,
                self.remains.get(row).is_some_and(|own| !own.is_delete),
            )
        });
        let event = |row: &usize| {
            let (own, remains) = (self.batch.event(*row), self.remains.get(row));
            FeedEvent { is_delete: remains.map_or(own.is_delete, |left| left.is_delete), ..own }
        };
        Ok(Fitted {
            input,
            unknown_key,
            position_fault,
            events: kept.iter().map(event).collect(),
            letters: self.batch.letters.iter().cloned().chain(letters).collect(),
        })
    }

    /// Finds the rows at fault among some that do not fit together, until over `most` have one reason. Earlier rows widen the
    /// schema for later ones.
    fn bisect(
        &self,
        rows: &[usize],
        reason: Misfit,
        schema: &mut Option<TableSchema>,
        faults: &mut Faults,
        most: usize,
    ) -> Result<()> {
        if rows.len() < 2 {
            faults.extend(rows.first().map(|&row| (row, rejection(reason))));
            return Ok(());
        }
        for half in <[_; 2]>::from(rows.split_at(rows.len() / 2)) {
            if has_over(most, faults) {
                break;
            }
            let mut half = half.to_vec();
            match self.attempt(&mut half, schema.as_ref(), faults)? {
                Ok((_, table)) => *schema = table.map(|own| own.table_schema()).or(schema.take()),
                Err(reason) => self.bisect(&half, reason, schema, faults, most)?,
            }
        }
        Ok(())
    }

    /// The few rows that would make a new column text for good, and the schema of the rest.
    fn strays(&self, rows: &[usize], of_all: TableSchema) -> Result<(Faults, Option<TableSchema>)> {
        let most = rows.len().div_ceil(ROWS_FOR_EACH_STRAY).min(MOST_STRAYS);
        let lake = self.lake.schema();
        let has_choice =
            rows.len() > 2 && lake.is_none_or(|own| !of_all.changes_from(own).is_empty());
        let witnesses = rows.iter().step_by(rows.len().div_ceil(WITNESSES));
        for &row in witnesses.filter(|_| has_choice) {
            let Ok((_, Some(alone))) = self.attempt(&mut vec![row], lake, &mut Faults::new())?
            else {
                continue;
            };
            let (mut faults, schema) = (Faults::new(), alone.table_schema());
            if of_all.turned_to_text_from(&schema, &self.source.options.read.types).is_some() {
                let mut schema = Some(schema);
                self.bisect(rows, Misfit::new(), &mut schema, &mut faults, most)?;
                if !has_over(most, &faults) {
                    return Ok((faults, schema));
                }
            }
        }
        Ok((Faults::new(), Some(of_all)))
    }

    /// An upsert must not leave its old row behind, so it is kept without the members at fault. If the rest is no row,
    /// a table's change deletes the old one. Says whether there was any.
    fn keep_upserts(
        &mut self,
        kept: &mut Vec<usize>,
        schema: &mut Option<TableSchema>,
        faults: &mut Faults,
    ) -> Result<bool> {
        let (batch, mut suspects) = (self.batch, Vec::new());
        for (row, fault) in faults {
            let is_misfit = fault.kind() == RejectionKind::Field;
            let Some((id, is_change)) =
                batch.id(*row).filter(|(_, is_change)| *is_change || is_misfit)
            else {
                continue;
            };
            let outcome = match self.without_faulty_members(*row, id, schema, &mut suspects)? {
                true => format!("The row is stored without {}", suspects.join(", ")),
                false
                    if is_change
                        && self
                            .fault_as(*row, Remains { json: id.to_vec(), is_delete: true }, schema)?
                            .is_none() =>
                {
                    "The row is left out, and its earlier values are deleted".to_owned()
                }
                false => {
                    Arc::make_mut(&mut self.remains).remove(row);
                    continue;
                }
            };
            *fault = Rejection::new(fault.kind(), format!("{fault}. {outcome}"));
            kept.push(*row);
        }
        kept.sort_unstable();
        Ok(!self.remains.is_empty())
    }

    /// Says whether the rest of the row fits. `suspects` are the members that the last such row lost, and then this one.
    fn without_faulty_members(
        &mut self,
        row: usize,
        id: &[u8],
        schema: &mut Option<TableSchema>,
        suspects: &mut Vec<String>,
    ) -> Result<bool> {
        let members_of = |json| serde_json::from_slice::<BTreeMap<String, &RawValue>>(json);
        let (Ok(members), Ok(id)) = (members_of(self.batch.json(row)), members_of(id)) else {
            return Ok(false);
        };
        let mut fault_without = |names: &[String]| {
            let rest =
                BTreeMap::from_iter(members.iter().filter(|(name, _)| !names.contains(name)));
            let json = serde_json::to_vec(&rest).expect("it is JSON already");
            self.fault_as(row, Remains { json, is_delete: false }, schema)
        };
        if suspects.len() == 1 && fault_without(suspects)?.is_none() {
            return Ok(true);
        }
        suspects.clear();
        let mut fault = fault_without(suspects)?;
        let others =
            members.keys().filter(|name| id.keys().all(|own| !own.eq_ignore_ascii_case(name)));
        // Only one fault shows at a time. It lies in the member without which it is no longer the one.
        'faults: while fault.is_some() {
            for name in others.clone() {
                suspects.push(name.clone());
                let next = fault_without(suspects)?;
                // Half of a position cannot be parsed, whatever else is wrong.
                if next != fault && !matches!(next, Some(Fault::Unparsed(_))) {
                    fault = next;
                    continue 'faults;
                }
                suspects.pop();
            }
            return Ok(false);
        }
        Ok(true)
    }

    /// Puts `remains` in a row's place, and widens the schema if they fit.
    fn fault_as(
        &mut self,
        row: usize,
        remains: Remains,
        schema: &mut Option<TableSchema>,
    ) -> Result<Option<Fault>> {
        Arc::make_mut(&mut self.remains).insert(row, remains);
        let mut faults = Faults::new();
        Ok(match self.attempt(&mut vec![row], schema.as_ref(), &mut faults)? {
            Ok((_, table)) => {
                *schema = table.map(|own| own.table_schema()).or(schema.take());
                faults.pop().map(|(_, fault)| Fault::Unparsed(fault.to_string()))
            }
            Err(reason) => Some(Fault::Misfit(reason)),
        })
    }

    /// The rows under a schema, less those that it adds to `faults`.
    fn attempt(
        &self,
        rows: &mut Vec<usize>,
        schema: Option<&TableSchema>,
        faults: &mut Faults,
    ) -> Result<Result<Fit, Misfit>> {
        let mut own = Vec::new();
        let parsed = self.parse(rows, &mut own)?;
        leave_out(rows, &mut own);
        faults.append(&mut own);
        let input = match parsed {
            Ok(input) if !rows.is_empty() => input,
            other => return Ok(other.map(|input| (input, None))),
        };
        let types = &self.source.options.read.types;
        let open = || {
            let table = Table::open(std::slice::from_ref(&input), &mut |_| Ok(()))?;
            let table =
                schema.map_or(Ok(table.clone()), |schema| self.lake.under(&table, schema))?;
            // A type that the user has chosen is tried only as values are read.
            let parts = if types.is_empty() { 0 } else { table.parts() };
            table.read(0..parts).try_for_each(|rows| rows.map(drop))?;
            Ok(table)
        };
        Ok(misfit(open())?.and_then(|table| {
            let as_text =
                schema.and_then(|own| table.table_schema().turned_to_text_from(own, types));
            let as_text = as_text.map(|(column, kind)| {
                format!(
                    "its value does not fit the column {column:?}, which is {kind}: {}",
                    self.lake.advice_on(&column, &kind)
                )
            });
            as_text
                .or_else(|| self.lake.fault_in(&table, schema, types))
                .map_or(Ok((input, Some(table))), Err)
        }))
    }

    fn parse(&self, rows: &[usize], faults: &mut Faults) -> Result<Result<Input, Misfit>> {
        let (batch, mut unread) = (self.batch.clone(), Vec::from(rows).into_iter());
        let remains = self.remains.clone();
        let mut options = self.source.with_schemas_of(Some(self.format))?;
        if rows.len() < 1000 {
            options.threads = Some(std::num::NonZeroUsize::MIN);
        }
        let reader = Reader::from_messages("the topic", move |bytes| {
            Ok(unread.next().map(|row| {
                bytes.extend_from_slice(remains.get(&row).map_or(batch.json(row), |own| &own.json));
                Place::in_topic(0, row as u64)
            }))
        });
        let reader = self.source.by_format(reader.converting(&options), Some(self.format))?;
        let input = Location::rows_of(reader, &mut |records| {
            let row = |place: Place| place.offset.unwrap_or_default() as usize;
            faults.extend(records.iter().map(|one| (row(one.place), one.rejection.clone())));
            io::Result::Ok(())
        });
        misfit(input.map_err(LakeError::from))
    }
}

/// Whether so many have the last one's reason, which names its column.
fn has_over(most: usize, faults: &Faults) -> bool {
    let alike = |last: &Rejection| faults.iter().filter(|(_, own)| own == last).count();
    faults.len() > most && faults.last().is_some_and(|(_, last)| alike(last) > most)
}

fn rejection(reason: Misfit) -> Rejection {
    Rejection::new(RejectionKind::Field, reason)
}

/// Tells a fault of the rows from one of the system.
fn misfit<T>(outcome: Result<T, LakeError>) -> Result<Result<T, Misfit>> {
    match outcome {
        Err(LakeError::Read(ReadError::Damaged { reason, .. })) => Ok(Err(reason)),
        other => Ok(Ok(other?)),
    }
}

fn leave_out(rows: &mut Vec<usize>, faults: &mut [(usize, Rejection)]) {
    faults.sort_by_key(|(row, _)| *row);
    rows.retain(|row| faults.binary_search_by_key(row, |(own, _)| *own).is_err());
}
