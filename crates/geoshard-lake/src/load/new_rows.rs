//! Which rows of the inputs are written: those that the lake lacks, and in an upsert the last of each id.

use std::collections::hash_map::Entry;

use arrow_array::cast::AsArray;
use arrow_array::{BooleanArray, RecordBatch};
use foldhash::HashMap;
use geoshard_io::{Rows, Table};

use super::feed::{FeedEvent, Sent};
use super::inputs::Taken;
use super::row_hash;
use crate::column::Column;
use crate::error::Result;
use crate::write::check_cancelled;
use crate::{LakeError, Observer};

pub(super) struct NewRows {
    /// For each row of each part, whether it is written. With no parts, all are.
    is_new: Vec<Vec<bool>>,
    pub(super) count: u64,
    /// In an upsert, the columns of the id.
    id_columns: Vec<Column>,
    /// The last row with each id.
    last: HashMap<u128, Latest>,
}

#[derive(Clone, Copy)]
struct Latest {
    /// When it was sent. Rows of files all have the same, and so count in their order.
    sent: Sent,
    /// Whether it is a completion, whose row has not been met in the lake.
    needs_row: bool,
    part: u32,
    row: u32,
}

impl NewRows {
    /// `held` says of some files, for each row, whether the lake has it already.
    pub(super) fn find(
        table: &Table,
        taken: &[Taken],
        held: &HashMap<usize, Vec<bool>>,
        upsert_by: &[String],
        observer: &dyn Observer,
    ) -> Result<Self> {
        let find =
            |name: &String| Column::find(table.schema().fields(), name).map_err(LakeError::Option);
        let id_columns = upsert_by.iter().map(find).collect::<Result<Vec<_>>>()?;
        let mut found =
            Self { is_new: Vec::new(), count: table.rows(), id_columns, last: HashMap::default() };
        if upsert_by.is_empty() && held.is_empty() && taken.iter().all(|one| one.known_rows == 0) {
            return Ok(found);
        }
        let mut rows_read = vec![0; taken.len()];
        for part in 0..table.parts() {
            found.is_new.push(Vec::new());
            for rows in table.read(part..part + 1) {
                check_cancelled(observer)?;
                let rows = rows?;
                let (file, held) = (&taken[rows.file_index], held.get(&rows.file_index));
                let first = rows_read[rows.file_index];
                rows_read[rows.file_index] += rows.batch.num_rows();
                let is_new = |row: usize| {
                    row as u64 >= file.known_rows && held.is_none_or(|held| !held[row])
                };
                let start = found.is_new[part].len();
                found.is_new[part].extend((first..rows_read[rows.file_index]).map(is_new));
                if !upsert_by.is_empty() {
                    found.keep_last(
                        &rows,
                        file.events.as_ref().map(|events| &events[first..]),
                        part,
                        start,
                    )?;
                }
            }
        }
        found.count = found.is_new.iter().flatten().filter(|&&is_new| is_new).count() as u64;
        Ok(found)
    }

    fn keep_last(
        &mut self,
        rows: &Rows,
        events: Option<&[FeedEvent]>,
        part: usize,
        start: usize,
    ) -> Result<()> {
        for (index, id) in row_hash::of_ids(&rows.batch, &self.id_columns)?.into_iter().enumerate()
        {
            if !self.is_new[part][start + index] {
                continue;
            }
            let Some(id) = id else {
                let names =
                    Vec::from_iter(self.id_columns.iter().map(|column| column.name.as_str()));
                return Err(LakeError::Refused(format!(
                    "{}: row {} has no {}, so it cannot be upserted, and nothing was written",
                    rows.file,
                    rows.offset + index as u64 + 1,
                    names.join(" or no ")
                )));
            };
            let FeedEvent { sent, is_delete, is_completion } =
                events.map(|all| all[index]).unwrap_or_default();
            self.is_new[part][start + index] = !is_delete;
            let own = Latest {
                sent,
                needs_row: is_completion,
                part: part as u32,
                row: (start + index) as u32,
            };
            let latest = self.last.entry(id).or_insert(own);
            let earlier =
                if latest.sent.is_after(own.sent) { own } else { std::mem::replace(latest, own) };
            if (earlier.part, earlier.row) != (latest.part, latest.row) {
                self.is_new[earlier.part as usize][earlier.row as usize] = false;
            }
        }
        Ok(())
    }

    /// Which of some rows of a part are written, if not all.
    pub(super) fn among(&self, part: usize, start: usize, count: usize) -> Option<BooleanArray> {
        self.is_new.get(part).map(|is_new| is_new[start..start + count].to_vec().into())
    }

    /// Whether any row of the lake may be replaced or deleted.
    pub(super) fn has_ids(&self) -> bool {
        !self.last.is_empty()
    }

    /// Forgets the events that were sent before these rows of the lake, which have the same ids.
    pub(super) fn yield_to(&mut self, batch: &RecordBatch, sent: &Column) -> Result<()> {
        let Some(texts) = sent.values(batch).0.as_string_opt::<i32>() else { return Ok(()) };
        for (id, text) in row_hash::of_ids(batch, &self.id_columns)?.into_iter().zip(texts) {
            let Some((Entry::Occupied(mut new), old)) =
                id.map(|id| self.last.entry(id)).zip(text.and_then(Sent::parse))
            else {
                continue;
            };
            new.get_mut().needs_row &= old != new.get().sent;
            if old.is_after(new.get().sent) {
                let overtaken = new.remove();
                self.leave_out(overtaken);
            }
        }
        Ok(())
    }

    /// Comes after all the lake's rows were yielded to. A completion whose row was not among them would bring a deleted one back.
    pub(super) fn leave_out_unmatched(&mut self) {
        for (_, own) in Vec::from_iter(self.last.extract_if(|_, own| own.needs_row)) {
            self.leave_out(own);
        }
    }

    fn leave_out(&mut self, Latest { part, row, .. }: Latest) {
        self.count -= u64::from(std::mem::take(&mut self.is_new[part as usize][row as usize]));
    }

    pub(super) fn id_columns(&self) -> &[Column] {
        &self.id_columns
    }

    /// Which of the lake's rows have the id of a new one.
    pub(super) fn replace(&self, batch: &RecordBatch) -> Result<Vec<bool>> {
        let ids = row_hash::of_ids(batch, &self.id_columns)?;
        Ok(ids.into_iter().map(|id| id.is_some_and(|id| self.last.contains_key(&id))).collect())
    }
}
