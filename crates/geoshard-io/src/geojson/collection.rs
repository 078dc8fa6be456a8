//! Streams the elements of a FeatureCollection, or of a bare array.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use geoshard_core::{Rejection, RejectionKind, check_geojson_crs};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::extent::{Event, Extent};
use super::{Framer, RS, Stop};
use crate::batch::Fault;

/// A collection this small is read to its end first, since `type` and `crs` may follow `features`.
const LOOK_AHEAD_BYTES: usize = 1 << 20;

pub(super) struct Collection {
    features: u64,
    /// Whether the array is a member of an object, which then has an end of its own.
    in_object: bool,
    crs: Option<Box<Fault>>,
}

impl Collection {
    pub(super) fn count_feature(&mut self) -> u64 {
        self.features += 1;
        self.features
    }
}

/// The members that stand beside `features`.
#[derive(Deserialize)]
struct Members {
    #[serde(rename = "type")]
    kind: Option<String>,
    crs: Option<Box<RawValue>>,
    geometry: Option<IgnoredAny>,
}

impl Members {
    fn parse(pieces: &[&[u8]]) -> serde_json::Result<Self> {
        serde_json::from_str(&String::from_utf8_lossy(&pieces.concat()))
    }

    fn of_collection(&self) -> bool {
        self.kind.as_ref().is_none_or(|kind| kind == "FeatureCollection") && self.geometry.is_none()
    }

    fn crs_fault(&self) -> Option<Box<Fault>> {
        let crs = self.crs.as_ref()?.get();
        let rejection = check_geojson_crs(crs).err()?;
        Some(Box::new(Fault { rejection, head: None, crs: Some(crs.into()) }))
    }
}

/// Whether an object with no `type` is a record that happens to have `features`, as a hotel has. That
/// array opens just before `at`.
fn is_plain_object(text: &[u8], at: usize, is_whole: bool) -> bool {
    let has = |name: &[u8]| memchr::memmem::find(&text[at..], name).is_some();
    let holds_geojson = text[at..].trim_ascii_start().starts_with(b"{")
        && (has(b"\"geometry\"") || has(b"\"coordinates\""));
    let has_own_members = || {
        let members = serde_json::from_slice::<BTreeMap<String, IgnoredAny>>(text);
        let is_own = |name: &String| !matches!(&**name, "features" | "name" | "crs" | "bbox");
        members.is_ok_and(|members| members.keys().any(is_own))
    };
    !holds_geojson && (!is_whole || has_own_members())
}

/// Looks at the end of a file for a `crs` that follows the features, before any of them is used.
pub(crate) fn closing_crs(file: &mut File, size: u64) -> io::Result<Option<Box<Fault>>> {
    let mut tail = Vec::new();
    file.seek(SeekFrom::Start(size.saturating_sub(64 << 10)))?;
    file.read_to_end(&mut tail)?;
    file.rewind()?;
    // Only a member of the outermost object leaves a whole object from itself to the end.
    let closing = memchr::memmem::rfind(&tail, b"\"crs\"")
        .and_then(|at| Members::parse(&[b"{", &tail[at..]]).ok());
    Ok(closing.and_then(|members| members.crs_fault()))
}

impl Framer {
    /// Opens an array of objects at the start of the input, if that is what this is.
    pub(super) fn open_array(&mut self) -> Result<bool, Stop> {
        let first = self.look_for(1, |byte| !byte.is_ascii_whitespace())?;
        let opens = matches!(self.buffer.pending().get(first), Some(b'{' | b']'));
        if opens {
            self.buffer.consume(1);
            self.collection = Some(Collection { features: 0, in_object: false, crs: None });
        }
        Ok(opens)
    }

    /// Opens the collection, if the array that starts just before `at` is its `features`.
    pub(super) fn open_collection(&mut self, at: usize, mut extent: Extent) -> Result<bool, Stop> {
        let Some(heading) = self.heading(at) else { return Ok(false) };
        let mut end = at;
        let whole = loop {
            let pending = self.buffer.pending();
            match extent.feed(&pending[..pending.len().min(at + LOOK_AHEAD_BYTES)], &mut end) {
                Some(Event::Complete) => break Members::parse(&[&pending[..end]]).ok(),
                Some(Event::ArrayMember) => {}
                None if end < at + LOOK_AHEAD_BYTES && self.more()? => {}
                _ => break None,
            }
        };
        let is_typed = whole.as_ref().unwrap_or(&heading).kind.is_some();
        if !is_typed && is_plain_object(&self.buffer.pending()[..end], at, whole.is_some()) {
            return Ok(false);
        }
        let crs = match whole {
            Some(members) if !members.of_collection() => return Ok(false),
            Some(members) => members.crs_fault(),
            None if heading.crs.is_none() && self.at_start => self.closing_crs.take(),
            None => heading.crs_fault(),
        };
        self.buffer.consume(at);
        self.collection = Some(Collection { features: 0, in_object: true, crs });
        Ok(true)
    }

    pub(super) fn step_in_collection(&mut self) -> Result<bool, Stop> {
        match self.skip(|byte| byte.is_ascii_whitespace() || byte == b',')? {
            None | Some(RS) => return Err(self.damage("is cut short, or has an unclosed bracket,")),
            Some(b']') => self.close_collection()?,
            Some(b'{' | b'[') => self.take_element()?,
            Some(_) => {
                let end = self.look_for(1, |byte| matches!(byte, b',' | b']' | b'\n' | b'\r'))?;
                self.emit(end, None);
            }
        }
        Ok(true)
    }

    fn take_element(&mut self) -> Result<(), Stop> {
        let (mut extent, mut at) = (Extent::new(usize::MAX), 0);
        loop {
            match extent.feed(self.buffer.pending(), &mut at) {
                _ if at > self.record_limit => {
                    return self.take_oversize(Extent::new(usize::MAX), 0);
                }
                Some(Event::ArrayMember) if self.is_next_collection(at) => {
                    let reason = "the FeatureCollection before this one is cut short";
                    self.collection = None;
                    self.emit(
                        0,
                        Some(Fault::new(Rejection::new(RejectionKind::Unparseable, reason))),
                    );
                    return Ok(());
                }
                Some(Event::ArrayMember) => {}
                Some(Event::Complete) => break,
                None if self.more()? => {}
                _ => {
                    // A cut can leave brackets open that then swallow the next line's collection.
                    let swallowed = &self.buffer.pending()[..at];
                    let next = self
                        .features_key
                        .find(swallowed)
                        .and_then(|key| memchr::memrchr(b'\n', &swallowed[..key]));
                    at = next.unwrap_or(at);
                    break;
                }
            }
        }
        self.emit(at, self.collection.as_ref().and_then(|collection| collection.crs.clone()));
        Ok(())
    }

    /// Whether an element, whose array opens just before `at`, is really the next collection.
    fn is_next_collection(&self, at: usize) -> bool {
        let named =
            memchr::memmem::find(&self.buffer.pending()[..at], b"\"FeatureCollection\"").is_some();
        named
            && self.collection.as_ref().is_some_and(|collection| collection.in_object)
            && self.heading(at).is_some()
    }

    /// The members before `features`, if the array that opens just before `at` is a collection's.
    fn heading(&self, at: usize) -> Option<Members> {
        let key = self.buffer.pending()[..at - 1].trim_ascii_end().strip_suffix(b":")?;
        key.trim_ascii_end().strip_suffix(b"\"features\"")?;
        Members::parse(&[&self.buffer.pending()[..at], b"]}"]).ok().filter(Members::of_collection)
    }

    /// Reads what follows the features. It is too late by now to reject them, so a fault is fatal.
    fn close_collection(&mut self) -> Result<(), Stop> {
        const OPENING: &[u8] = b"{\"features\":[";
        let mut end = 1;
        if let Some(Collection { in_object: true, crs, .. }) = &self.collection {
            let already_rejected = crs.is_some();
            let mut extent = Extent::new(usize::MAX);
            let mut opened = 0;
            extent.feed(OPENING, &mut opened);
            end = 0;
            loop {
                match extent.feed(self.buffer.pending(), &mut end) {
                    Some(Event::Complete) => break,
                    Some(Event::ArrayMember) => {}
                    None if end <= self.record_limit && self.more()? => {}
                    _ => return Err(self.damage("is cut short, or has a stray bracket,")),
                }
            }
            match Members::parse(&[OPENING, &self.buffer.pending()[..end]]) {
                Ok(members) if !members.of_collection() => {
                    return Err(self.damage("ends as another type"));
                }
                Ok(members) => {
                    if let Some(fault) = members.crs_fault().filter(|_| !already_rejected) {
                        let rejection = fault.rejection;
                        return Err(Stop::Damaged(format!(
                            "{rejection}. It is declared after the features, so discard what was made of them"
                        )));
                    }
                }
                Err(error) => {
                    // The error's own position is within the ending alone.
                    let cause = error.to_string();
                    let cause = cause.split(" at line ").next().unwrap_or_default();
                    return Err(self.damage(&format!("is not JSON ({cause})")));
                }
            }
        }
        self.buffer.consume(end);
        self.collection = None;
        Ok(())
    }

    fn damage(&self, fault: &str) -> Stop {
        let features = self.collection.as_ref().map_or(0, |collection| collection.features);
        Stop::Damaged(format!(
            "line {}: the FeatureCollection {fault} after feature {features}",
            self.buffer.line()
        ))
    }
}
