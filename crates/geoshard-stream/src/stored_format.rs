//! Reading a topic's messages by the record format that it has stored.

use std::sync::Arc;

use geoshard_core::{GeoJson, Record, RecordFormat};

use crate::error::Result;
use crate::wire::Header;
use crate::{Message, Topic, TopicError};

/// Makes a format from its stored [description](RecordFormat::description), or says why it cannot. It is given
/// `None` for a topic that has stored none, whose messages may be other producers'.
pub type FormatFactory =
    Arc<dyn Fn(Option<&str>) -> Result<Arc<dyn RecordFormat>, String> + Send + Sync>;

/// The format of a topic's records, also where it is stored only after reading has begun.
pub struct StoredFormat {
    factory: FormatFactory,
    format: Arc<dyn RecordFormat>,
    /// The topic has been asked since its first record that is not GeoJSON.
    is_final: bool,
}

impl StoredFormat {
    /// With no `factory`, every record is taken for GeoJSON.
    ///
    /// # Errors
    /// If the topic cannot be reached, or has a format that the factory does not know.
    pub fn open(topic: &Topic, factory: Option<FormatFactory>) -> Result<Self> {
        let is_final = factory.is_none();
        let factory = factory.unwrap_or_else(|| Arc::new(|_| Ok(Arc::new(GeoJson))));
        let mut stored = Self { factory, format: Arc::new(GeoJson), is_final };
        if !is_final {
            stored.is_final = stored.load(topic)?;
        }
        Ok(stored)
    }

    /// The format to read this message by.
    ///
    /// # Errors
    /// As [`open`](Self::open).
    #[inline]
    pub fn of(&mut self, message: Message<'_>) -> Result<&Arc<dyn RecordFormat>> {
        let (wire, value) = (&message.received.wire, message.value());
        // A producer stores the format before it sends such a record.
        if !self.is_final
            && wire.header(Header::Version).is_some()
            && wire.header(Header::Chunk).is_none()
            && !value.starts_with(b"{\"type\":\"Feature\"")
            && Record::parse(value).is_err()
        {
            self.load(message.topic)?;
            self.is_final = true;
        }
        Ok(&self.format)
    }

    /// Says whether the topic has stored one.
    fn load(&mut self, topic: &Topic) -> Result<bool> {
        // Another producer's topic needs no right to read beside it.
        let stored = match topic.record_settings() {
            Err(TopicError::Refused(_)) => None,
            other => other?.format,
        };
        let damaged = |reason| TopicError::damaged(format!("the record format of {topic}"), reason);
        self.format = (self.factory)(stored.as_deref()).map_err(damaged)?;
        Ok(stored.is_some())
    }
}
