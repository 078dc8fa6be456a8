//! Records in an array inside another object, as an API returns them: `{"data":{"stations":[…]}}`.
//!
//! Without a path, only a file that is one object is unwrapped. Among other records, an object with an array of
//! positions and none of its own is as likely a vehicle that has lost its fix, and has a route.

use std::collections::VecDeque;

use geoshard_core::{Rejection, RejectionKind, Scanner, check_geojson_crs, json_at, text_of};

use crate::batch::{Entry, Fault};
use crate::geojson::{Framer, Stop};
use crate::geometry::GeometrySource;
use crate::json_format::members;
use crate::notes::excerpt;
use crate::{Batch, JsonFormat, LateNotes, Place, ReadOptions, non_finite};

/// An array has positions if one of its first items does.
const ITEMS_TRIED: usize = 100;
const DEEPEST: usize = 8;
/// What APIs call their array of records.
const LISTS: [&str; 6] = ["data", "results", "records", "items", "rows", "elements"];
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
                    let text = non_finite::respelled_or_same(&batch.bytes[only.span.clone()]);
                    let Some(arrays) =
                        text_of(&text).ok().and_then(|text| self.arrays_of(text, &batch.file))
                    else {
                        return Ok(());
                    };
                    self.unwrap_if_alone(framer, batch, arrays)?;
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

    /// The array that the first record stands for if it is the only one, or why the user must say.
    fn arrays_of(&self, text: &str, file: &str) -> Option<Result<String, String>> {
        let (own, mut arrays) = (members(text)?, Vec::new());
        let is_plain = !self.format.is_geojson(&own) && !self.format.is_broken_geojson(text, &own);
        is_plain.then(|| find_arrays(text, "", DEEPEST, &mut arrays))?;
        let has_position =
            |item: &&str| item.starts_with('{') && self.format.position_fault(item).is_none();
        let found = Vec::from_iter(
            arrays.iter().filter(|(_, items)| items.iter().take(ITEMS_TRIED).any(has_position)),
        );
        let paths = Vec::from_iter(found.iter().take(40).map(|(path, _)| excerpt(path))).join(", ");
        if self.format.position_fault(text).is_some() {
            return match (&found[..], &arrays[..]) {
                ([(path, _)], _) => Some(Ok(path.clone())),
                ([_, ..], _) => Some(Err(format!(
                    "several arrays have positions, so choose one with `records_path=`: {paths}"
                ))),
                // An answer with no records.
                (_, [(path, items)])
                    if items.is_empty() && (path.contains('.') || LISTS.contains(&&**path)) =>
                {
                    Some(Ok(path.clone()))
                }
                _ => None,
            };
        }
        let options = &self.format.builder.options;
        (!found.is_empty() && !options.names_columns()).then_some(())?;
        let names = Vec::from_iter(own.iter().map(|(name, _)| name));
        // A record of a feed is on one line, and says for itself where it is. An answer repeats its query.
        if text.contains('\n') || GeometrySource::find(&names, options) == Ok(None) {
            return Some(Err(format!(
                "it has a position, and so have the items of {paths}: name the array with `records_path=`, or its own members with `lon_column=` and `lat_column=`"
            )));
        }
        self.notes.add_first_on(paths.clone(), format!("In {file}, the items of {paths} have positions too. `records_path=` reads those in place of the objects round them."));
        None
    }

    fn unwrap_if_alone(
        &mut self,
        framer: &mut Framer,
        first: &mut Batch,
        path: Result<String, String>,
    ) -> Result<(), Stop> {
        let mut next = Batch::default();
        framer.read_batch(&mut next, 1)?;
        if next.entries.is_empty() {
            let path = path.map_err(Stop::Damaged)?;
            self.notes.add_first_on(
                path.clone(),
                format!("In {}, the records come from {}.", first.file, excerpt(&path)),
            );
            self.unwrap_all(first, Some(&path));
        } else {
            [first, &mut next].into_iter().for_each(|batch| self.unwrap_all(batch, None));
        }
        Ok(())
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

/// Adds the path and the items of each array in an object, or in the objects inside it.
fn find_arrays<'a>(
    object: &'a str,
    parent: &str,
    depth: usize,
    found: &mut Vec<(String, Vec<&'a str>)>,
) {
    for (name, value) in members(object).unwrap_or_default() {
        found.extend(items(value).map(|items| (format!("{parent}{name}"), items)));
        if value.starts_with('{') && depth > 0 {
            find_arrays(value, &format!("{parent}{name}."), depth - 1, found);
        }
    }
}

/// `None` if it is no array.
fn items(value: &str) -> Option<Vec<&str>> {
    value.starts_with('[').then(|| crate::json_format::items(value)).flatten()
}
