//! Leaving out the events whose box does not meet a window.

use geoshard_core::{Chunk, Window};

use crate::error::Result;
use crate::wire::Header;
use crate::{FormatFactory, Message, StoredFormat, Topic};

pub(super) struct WindowFilter {
    window: Window,
    format: StoredFormat,
    /// How many messages it left out because they hold no valid geometry.
    pub(super) without_geometry: u64,
}

impl WindowFilter {
    pub(super) fn open(
        window: Window,
        topic: &Topic,
        formats: Option<FormatFactory>,
    ) -> Result<Self> {
        Ok(Self { window, format: StoredFormat::open(topic, formats)?, without_geometry: 0 })
    }

    pub(super) fn admits(&mut self, message: Message<'_>) -> Result<bool> {
        let value = message.value();
        let bbox = match message.received.wire.header(Header::Chunk) {
            Some(_) => Chunk::parse(value).ok().flatten().and_then(|chunk| chunk.bbox()),
            None => self.format.of(message)?.parse(value).ok().map(|own| own.geometry().bbox()),
        };
        self.without_geometry += u64::from(bbox.is_none() && !message.is_halo());
        Ok(bbox.is_some_and(|bbox| self.window.meets(bbox)))
    }
}
