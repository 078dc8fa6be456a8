//! Records in an array inside another object, as an API returns them: `{"data":{"stations":[…]}}`.
//!
//! Without a path, only a file that is one object is unwrapped. Among other records, an object with an array of
//! positions and none of its own is as likely a vehicle that has lost its fix, and has a route.

use std::collections::VecDeque;

use geoshard_core::{Rejection, RejectionKind, Scanner, check_geojson_crs, json_at, text_of};

use crate::batch::{Entry, Fault};
use crate::geojson::{Framer, Stop};
use crate::json_format::members;
use crate::notes::excerpt;
use crate::{Batch, JsonFormat, LateNotes, Place, ReadOptions, non_finite};

/// An array has positions if one of its first items does.
const ITEMS_TRIED: usize = 100;
const DEEPEST: usize = 8;
const BATCH_BYTES: usize = 200 << 10;

pub(crate) struct Unwrapper {
    path: Option<String>,
    /// It only looks for positions, so its notes go nowhere.
    format: JsonFormat,
    notes: LateNotes,
    has_begun: bool,
    /// Records that have been found and not yet given, as spans of `bytes`.
    waiting: VecDeque<Entry>,
    bytes: Vec<u8>,
}

impl Unwrapper {
    pub(crate) fn new(options: &ReadOptions, notes: &LateNotes) -> Self {
        Self {
            path: options.records_path.clone(),
            format: JsonFormat::new(options),
            notes: notes.clone(),
            has_begun: false,
            waiting: VecDeque::new(),
            bytes: Vec::new(),
        }
    }

    pub(crate) fn judge_by(&mut self, options: &ReadOptions) {
        self.format = JsonFormat::new(options);
    }

    pub(crate) fn is_asked_for(&self) -> bool {
        self.path.is_some()
    }

    /// As [`Framer::read_batch`].
    pub(crate) fn read_batch(
        &mut self,
        framer: &mut Framer,
        batch: &mut Batch,
        most_records: usize,
    ) -> Result<(), Stop> {
        while self.waiting.is_empty() {
            framer.read_batch(batch, most_records)?;
            let is_first = !std::mem::replace(&mut self.has_begun, true);
            match (self.path.clone(), &batch.entries[..]) {
                (Some(path), [_, ..]) => self.unwrap_all(batch, Some(&path)),
                (None, [only]) if is_first && only.place.feature.is_none() => {
                    let (mut paths, text) = (
                        Vec::new(),
                        non_finite::respelled_or_same(&batch.bytes[only.span.clone()]),
                    );
                    if let Some(text) = text_of(&text)
                        .ok()
                        .filter(|text| self.format.position_fault(text).is_some())
                    {
                        self.find_arrays(text, "", DEEPEST, &mut paths);
                    }
                    if paths.is_empty() {
                        return Ok(());
                    }
                    self.unwrap_if_alone(framer, batch, &paths)?;
                }
                _ => return Ok(()),
            }
        }
        batch.entries.clear();
        batch.bytes.clear();
        while batch.entries.len() < most_records
            && batch.bytes.len() < BATCH_BYTES
            && let Some(entry) = self.waiting.pop_front()
        {
            let start = batch.bytes.len();
            batch.bytes.extend_from_slice(&self.bytes[entry.span]);
            batch.entries.push(Entry { span: start..batch.bytes.len(), ..entry });
        }
        if self.waiting.is_empty() {
            self.bytes = Vec::new();
        }
        Ok(())
    }

    fn unwrap_if_alone(
        &mut self,
        framer: &mut Framer,
        first: &mut Batch,
        paths: &[String],
    ) -> Result<(), Stop> {
        let mut next = Batch::default();
        framer.read_batch(&mut next, 1)?;
        match paths {
            _ if !next.entries.is_empty() => {
                [first, &mut next].into_iter().for_each(|batch| self.unwrap_all(batch, None))
            }
            [path] => {
                self.notes.add_first_on(
                    path.clone(),
                    format!("In {}, the records come from {}.", first.file, excerpt(path)),
                );
                self.unwrap_all(first, Some(path));
            }
            _ => {
                let paths =
                    Vec::from_iter(paths.iter().take(40).map(|path| excerpt(path))).join(", ");
                return Err(Stop::Damaged(format!(
                    "several arrays have positions, so choose one with `records_path=`: {paths}"
                )));
            }
        }
        Ok(())
    }

    fn find_arrays(&self, object: &str, parent: &str, depth: usize, paths: &mut Vec<String>) {
        for (name, value) in members(object).unwrap_or_default() {
            let has_position =
                |item: &&str| item.starts_with('{') && self.format.position_fault(item).is_none();
            if items(value).iter().flatten().take(ITEMS_TRIED).any(has_position) {
                paths.push(format!("{parent}{name}"));
            } else if value.starts_with('{') && depth > 0 {
                self.find_arrays(value, &format!("{parent}{name}."), depth - 1, paths);
            }
        }
    }

    /// With no path, they stay whole.
    fn unwrap_all(&mut self, batch: &mut Batch, path: Option<&str>) {
        for mut entry in batch.entries.drain(..) {
            let (start, bytes) = (self.bytes.len(), &batch.bytes[entry.span.clone()]);
            // The framer has opened such an array already.
            let is_open = |path: &&str| *path == "features" && entry.place.feature.is_some();
            if let Some(path) = path.filter(|path| entry.fault.is_none() && !is_open(path)) {
                match self.unwrap(&non_finite::respelled_or_same(bytes), entry.place, path) {
                    Ok(()) => continue,
                    Err(rejection) => entry.fault = Some(Fault::new(rejection)),
                }
            }
            self.bytes.extend_from_slice(bytes);
            self.waiting.push_back(Entry { span: start..self.bytes.len(), ..entry });
        }
    }

    fn unwrap(&mut self, wrapper: &[u8], place: Place, path: &str) -> Result<(), Rejection> {
        let text = text_of(wrapper)?;
        let mut scanner = Scanner::new(text);
        scanner.skip_value().and_then(|()| scanner.expect_end())?;
        let at = |path: &str| json_at(text, path, |name, step| name == step);
        let missing = || {
            Rejection::new(
                RejectionKind::Empty,
                format!("the record lacks the array {}", excerpt(path)),
            )
        };
        let records = at(path).and_then(items).ok_or_else(missing)?;
        // The array may be the features of a collection, whose CRS is theirs.
        let crs = at(&format!("{}crs", &path[..path.rfind('.').map_or(0, |dot| dot + 1)]));
        let fault = crs.and_then(|crs| {
            Some(Box::new(Fault {
                rejection: check_geojson_crs(crs).err()?,
                head: None,
                crs: Some(crs.into()),
            }))
        });
        let (mut line, mut counted) = (place.line, 0);
        for (record, feature) in records.into_iter().zip(1..) {
            let offset = record.as_ptr().addr() - text.as_ptr().addr();
            line = line.map(|line| {
                line + memchr::memchr_iter(b'\n', &wrapper[counted..offset]).count() as u64
            });
            counted = offset;
            let (start, place) =
                (self.bytes.len() + offset, Place { line, feature: Some(feature), ..place });
            self.waiting.push_back(Entry {
                span: start..start + record.len(),
                place,
                fault: fault.clone(),
            });
        }
        self.bytes.extend_from_slice(wrapper);
        Ok(())
    }
}

/// `None` if it is no array.
fn items(value: &str) -> Option<Vec<&str>> {
    value.starts_with('[').then(|| crate::json_format::items(value)).flatten()
}
