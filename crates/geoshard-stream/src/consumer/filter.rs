//! Leaving out the events whose box does not meet a window. A change passes too if it may take a row out of it.

use std::collections::BTreeSet;

use geoshard_core::{Change, ChangeKind, Chunk, Rejection, Window};

use crate::carried::Carried;
use crate::error::{Result, WrongOption};
use crate::row_memory::RowMemory;
use crate::wire::Header;
use crate::{FormatFactory, Message, StoredFormat, Topic};

/// A group stops once so many messages have had no geometry, and none has had one.
const MOST_IN_DOUBT: u64 = 20;

pub(super) struct WindowFilter {
    window: Window,
    format: StoredFormat,
    has_group: bool,
    /// How many messages it left out because they hold no valid geometry.
    pub(super) without_geometry: u64,
    has_placed: bool,
    /// Whether each row was last in the window.
    rows: RowMemory<bool>,
    /// The partitions that it has had a message of, since they were assigned.
    begun: BTreeSet<u32>,
}

impl WindowFilter {
    pub(super) fn open(
        window: Window,
        topic: &Topic,
        formats: Option<FormatFactory>,
        has_group: bool,
    ) -> Result<Self> {
        let (format, (mut rows, begun)) =
            (StoredFormat::open(topic, formats)?, <(RowMemory<_>, _)>::default());
        rows.is_complete = true;
        Ok(Self { window, format, has_group, without_geometry: 0, has_placed: false, rows, begun })
    }

    /// Whether the options may be at fault, so that nothing is to be committed yet.
    pub(super) fn is_in_doubt(&self) -> bool {
        self.without_geometry > 0 && !self.has_placed
    }

    /// Another member has had these partitions meanwhile.
    pub(super) fn forget_rows(&mut self) {
        if !std::mem::take(&mut self.begun).is_empty() {
            self.rows.forget(false);
        }
    }

    pub(super) fn admits(&mut self, message: Message<'_>) -> Result<bool> {
        // An earlier run of the group has seen rows that this one has not.
        if self.has_group && self.begun.insert(message.partition()) && message.offset() > 0 {
            self.rows.is_complete = false;
        }
        if message.received.wire.header(Header::Chunk).is_some() {
            let bbox = Chunk::parse(message.value()).ok().flatten().and_then(|chunk| chunk.bbox());
            return Ok(bbox.is_some_and(|bbox| self.window.meets(bbox)));
        }
        if message.is_retraction() || (message.is_tombstone() && message.source_key().is_some()) {
            return Ok(true);
        }
        let format = self.format.of(message)?;
        let parsed = format.parse_payload(message.payload());
        let may_be_change = parsed.as_ref().map_or(true, |record| record.is_change());
        let change = may_be_change.then(|| format.change(message.payload())).flatten();
        let is_inside =
            parsed.as_ref().is_ok_and(|record| self.window.meets(record.geometry().bbox()));
        match parsed {
            Ok(_) => self.has_placed = true,
            Err(fault) if !fault.blames_record() => return Err(fault.into()),
            Err(_)
                if message.is_halo() || change.as_ref().is_some_and(|own| own.lacks_position) => {}
            Err(fault) => self.count(message, fault)?,
        }
        let key = message.carried().and_then(Carried::row_key);
        let was_inside =
            change.as_ref().is_some_and(|change| self.may_have_been_inside(change, key));
        key.filter(|_| change.is_some()).inspect(|key| self.rows.set(key, is_inside));
        Ok(is_inside || was_inside)
    }

    fn may_have_been_inside(&self, change: &Change, key: Option<&[u8]>) -> bool {
        let before = change.before.as_ref().map(|row| self.window.meets(row.geometry().bbox()));
        before.or_else(|| self.rows.get(key?)).unwrap_or(match change.kind {
            ChangeKind::Create => false,
            ChangeKind::Snapshot => key.is_some() && !self.rows.is_complete,
            _ => true,
        })
    }

    fn count(&mut self, message: Message<'_>, source: Rejection) -> Result<()> {
        self.without_geometry += 1;
        match self.has_group && !self.has_placed && self.without_geometry >= MOST_IN_DOUBT {
            true => Err(WrongOption::NothingPlaced { message: message.to_string(), source }.into()),
            false => Ok(()),
        }
    }
}
