//! Writing the planned files into the staging directory, on several threads.

use std::fs::File;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Condvar, Mutex, PoisonError};

use parquet::errors::ParquetError;
use parquet::file::writer::SerializedFileWriter;

use super::cluster::Block;
use super::cuts::FilePlan;
use super::encoder::{Encoded, Encoder, Extent, MOST_GROUPS};
use super::ingest::Ingested;
use super::options::Budget;
use super::workers::{self, lock};
use super::{Observer, Stage, check_cancelled};
use crate::commit::hive::staged_name;
use crate::error::{During, Result};
use crate::manifest::{DataFile, Layout};

/// A planned file as it is written. It rolls over into more files if its estimate was too low.
struct RollingFile<'a> {
    plan: &'a FilePlan,
    folder: &'a Path,
    encoder: &'a Encoder,
    layout: &'a Layout,
    open: Option<Open>,
    closed: Vec<DataFile>,
}

struct Open {
    writer: SerializedFileWriter<File>,
    path: String,
    extents: Vec<Extent>,
    rows: u64,
    most_bytes: u64,
}

/// A file, after the numbers of the file and the block that it waits for.
type Handoff<'a> = ((usize, usize), RollingFile<'a>);

/// Files whose next block belongs to another task, and whether any task has failed.
#[derive(Default)]
struct Handoffs<'a> {
    state: Mutex<(Vec<Handoff<'a>>, bool)>,
    changed: Condvar,
}

/// Tells the other tasks if a task ends early, by error or by panic, so that none waits for ever.
struct Unfinished<'r, 'a>(&'r Handoffs<'a>);

impl Drop for Unfinished<'_, '_> {
    fn drop(&mut self) {
        lock(&self.0.state).1 = true;
        self.0.changed.notify_all();
    }
}

/// Gives the files in order, each with its plan. They lie in `folder` under their staged names.
pub(super) fn write_all<'p>(
    plans: &'p [FilePlan],
    ingested: &Ingested,
    encoder: &Encoder,
    layout: &Layout,
    folder: &Path,
    budget: Budget,
    observer: &dyn Observer,
) -> Result<Vec<(&'p FilePlan, DataFile)>> {
    let (tasks, handoffs, rows_done) =
        (tasks(plans, budget), Handoffs::default(), AtomicU64::new(0));
    let total_rows: u64 = ingested.sizes.iter().map(|size| size.rows).sum();
    let written = workers::run(tasks.len(), budget.workers, |task| {
        let (unfinished, task, mut written) = (Unfinished(&handoffs), &tasks[task], Vec::new());
        let ranges =
            Vec::from_iter(task.iter().map(|&(file, block)| plans[file].blocks[block].clone()));
        let mut rows = Block::load(&ingested.runs, &ranges, encoder)?;
        for (index, &(file, block)) in task.iter().enumerate() {
            let plan = &plans[file];
            let mut output = (block == 0).then(|| RollingFile {
                plan,
                folder,
                encoder,
                layout,
                open: None,
                closed: Vec::new(),
            });
            // A later block is encoded while the one before it is still being written.
            let mut early = Vec::new();
            let file_rows = plan.blocks.iter().map(|(_, size)| size.rows).sum();
            rows.encode((index, file_rows), encoder, ingested, |group| {
                check_cancelled(observer)?;
                observer.progress(
                    Stage::Writing,
                    rows_done.fetch_add(group.rows, Ordering::Relaxed) as f64 / total_rows as f64,
                );
                match &mut output {
                    Some(output) => output.append(group)?,
                    None => early.push(group),
                }
                Ok(())
            })?;
            let Some(mut output) = output.or_else(|| handoffs.take((file, block))) else {
                return Ok(written);
            };
            early.into_iter().try_for_each(|group| output.append(group))?;
            if block + 1 < plan.blocks.len() {
                handoffs.hand_on((file, block + 1), output);
            } else {
                output.close()?;
                written.extend(output.closed.into_iter().map(|file| (plan, file)));
            }
        }
        std::mem::forget(unfinished);
        Ok(written)
    })?;
    Ok(written.concat())
}

/// Groups neighbouring blocks, as file and block numbers, so that small files share one load.
fn tasks(plans: &[FilePlan], budget: Budget) -> Vec<Vec<(usize, usize)>> {
    let total: u64 =
        plans.iter().flat_map(|plan| &plan.blocks).map(|(_, size)| size.in_memory()).sum();
    let most = budget.block_bytes.min(total / (32 * budget.workers as u64));
    let (mut tasks, mut filled): (Vec<Vec<(usize, usize)>>, u64) = (Vec::new(), 0);
    for (file, plan) in plans.iter().enumerate() {
        for (block, (_, size)) in plan.blocks.iter().enumerate() {
            filled += size.in_memory();
            match tasks.last_mut() {
                Some(task) if filled <= most => task.push((file, block)),
                _ => {
                    tasks.push(vec![(file, block)]);
                    filled = size.in_memory();
                }
            }
        }
    }
    tasks
}

impl<'a> Handoffs<'a> {
    fn hand_on(&self, next: (usize, usize), output: RollingFile<'a>) {
        lock(&self.state).0.push((next, output));
        self.changed.notify_all();
    }

    /// Waits for a file to reach a block. `None` if a task has failed, whose error is then the result.
    fn take(&self, wanted: (usize, usize)) -> Option<RollingFile<'a>> {
        let mut state = lock(&self.state);
        while !state.1 {
            if let Some(index) = state.0.iter().position(|(next, _)| *next == wanted) {
                return Some(state.0.swap_remove(index).1);
            }
            state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
        None
    }
}

impl RollingFile<'_> {
    fn append(&mut self, group: Encoded) -> Result<()> {
        let is_full = |open: &Open| {
            open.most_bytes + group.bytes > self.encoder.max_file_size()
                || open.writer.flushed_row_groups().len() == MOST_GROUPS
        };
        if self.open.as_ref().is_some_and(is_full) {
            self.close()?;
        }
        self.try_append(group).during("write in", self.folder.display())
    }

    fn try_append(&mut self, group: Encoded) -> Result<(), ParquetError> {
        let open = match &mut self.open {
            Some(open) => open,
            None => {
                let rollover = if self.closed.is_empty() {
                    String::new()
                } else {
                    format!("-{}", self.closed.len())
                };
                let path = format!("{}{rollover}.parquet", self.plan.stem);
                let (writer, extents) = (
                    self.encoder.start_file(
                        File::options()
                            .read(true)
                            .write(true)
                            .create(true)
                            .truncate(true)
                            .open(self.folder.join(staged_name(&path)))?,
                    )?,
                    vec![Extent::default(); group.extents.len()],
                );
                self.open.insert(Open {
                    writer,
                    path,
                    extents,
                    rows: 0,
                    most_bytes: self.encoder.footer_bytes(),
                })
            }
        };
        open.extents.iter_mut().zip(&group.extents).for_each(|(all, own)| all.add(own));
        (open.rows, open.most_bytes) = (open.rows + group.rows, open.most_bytes + group.bytes);
        let mut writer = open.writer.next_row_group()?;
        group.chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut writer))?;
        writer.close().map(drop)
    }

    fn close(&mut self) -> Result<()> {
        let Some(Open { mut writer, path, extents, rows, .. }) = self.open.take() else {
            return Ok(());
        };
        self.encoder
            .file_metadata(&extents, self.layout)
            .into_iter()
            .for_each(|pair| writer.append_key_value_metadata(pair));
        let file = self.encoder.finish(writer).during("write in", self.folder.display())?;
        let bytes = file
            .sync_data()
            .and_then(|()| file.metadata())
            .during("write in", self.folder.display())?
            .len();
        self.closed.push(DataFile {
            path,
            rows,
            bytes,
            bbox: extents[0].bounds,
            loose: self.plan.loose,
            merges: 0,
        });
        Ok(())
    }
}
