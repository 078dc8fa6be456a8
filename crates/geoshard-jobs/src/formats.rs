//! Reading JSON by a caller's options, and by what a topic has stored where those are silent.

use std::ffi::OsStr;
use std::sync::Arc;

use geoshard_core::RecordFormat;
use geoshard_io::{JsonConverter, JsonFormat, LateNotes, PairOrder, ReadOptions};
use geoshard_stream::{FormatFactory, Message, RecordSettings, StoredFormat, Topic, TopicError};

use crate::topics::TopicOptions;
use crate::{JobError, Result};

pub(crate) fn stored_settings(topic: &Topic) -> Result<RecordSettings> {
    match topic.record_settings() {
        // Another producer's topic needs no right to read beside it.
        Err(TopicError::Refused(_)) => Ok(RecordSettings::default()),
        settings => Ok(settings?),
    }
}

/// The description of a topic's record format, if it has stored one.
pub(crate) fn stored_format(topic: &Topic) -> Result<Option<String>> {
    Ok(stored_settings(topic)?.format)
}

/// The options for plain objects. A stored CRS is theirs alone, since a topic's GeoJSON is WGS 84.
pub(crate) fn plain_options(stored: Option<&str>, given: &ReadOptions) -> Result<ReadOptions> {
    let merged = stored.map(|stored| JsonFormat::options_of(stored, given)).transpose();
    Ok(merged.map_err(JobError::Format)?.unwrap_or_else(|| given.clone()))
}

/// The same for records that are JSON, whatever the encoding of the topic's messages.
pub(crate) fn json_options(stored: Option<&str>, given: &ReadOptions) -> Result<ReadOptions> {
    let mut options = plain_options(stored, given)?;
    options.schemas = None;
    Ok(options)
}

/// Makes the format that a topic has stored, or else the one that is described by `otherwise`.
pub(crate) fn factory(given: &ReadOptions, otherwise: Option<String>) -> FormatFactory {
    let given = given.clone();
    Arc::new(move |stored| {
        let options = plain_options(stored.or(otherwise.as_deref()), &given);
        Ok(Arc::new(JsonFormat::new(&options.map_err(|error| error.to_string())?)))
    })
}

/// A format's description, for a message.
pub(crate) fn in_words(description: String) -> String {
    let Ok(options) = JsonFormat::options_of(&description, &ReadOptions::default()) else {
        return description;
    };
    let columns = match (options.coordinate_columns, options.geometry_column) {
        (Some((x, y)), _) => format!("the members {x:?} and {y:?}"),
        (_, Some(geometry)) => match options.pair_order {
            Some(PairOrder::LatLon) => format!("the member {geometry:?}, latitude first,"),
            Some(PairOrder::LonLat) => format!("the member {geometry:?}, longitude first,"),
            None => format!("the member {geometry:?}"),
        },
        _ => "the usual names".to_owned(),
    };
    let encoding =
        options.schemas.map(|schemas| format!(", decoded by {schemas}")).unwrap_or_default();
    format!(
        "{columns} in {}{encoding}",
        options.crs.map_or("WGS 84".to_owned(), |crs| crs.to_string())
    )
}

/// The description of the record format that the topic at an address has stored. A file has none.
///
/// # Errors
/// If the topic cannot be reached.
pub fn format_at(address: impl AsRef<OsStr>, topics: &TopicOptions) -> Result<Option<String>> {
    let topic = topics.existing(address.as_ref())?;
    topic.map_or(Ok(None), |topic| stored_format(&topic.current()?))
}

/// Reads JSON records one at a time, by the rules for the lines of a file.
#[non_exhaustive]
pub struct JsonRecords {
    /// It reads plain objects as they are.
    pub format: Arc<JsonFormat>,
    /// It reprojects GeoJSON, which the format takes only in WGS 84.
    pub converter: JsonConverter,
    /// Which members were taken for the geometry, and the like.
    pub notes: LateNotes,
}

impl JsonRecords {
    /// By the `given` columns and CRS, and a topic's `stored` format where those are silent. Messages call
    /// the records `name`.
    ///
    /// # Errors
    /// If this release cannot read that format.
    pub fn new(name: &str, stored: Option<&str>, given: &ReadOptions) -> Result<Self> {
        Ok(Self::by(name, &json_options(stored, given)?, given))
    }

    /// For a topic's messages, which may be in a binary encoding.
    pub(crate) fn of_messages(
        name: &str,
        stored: Option<&str>,
        given: &ReadOptions,
    ) -> Result<Self> {
        Ok(Self::by(name, &plain_options(stored, given)?, given))
    }

    fn by(name: &str, plain: &ReadOptions, given: &ReadOptions) -> Self {
        let notes = LateNotes::default();
        let format = Arc::new(JsonFormat::named(name, plain, &notes));
        let converter = JsonConverter::new(name, given, &notes).with_format(format.clone());
        Self { format, converter, notes }
    }
}

/// Reads the messages of a topic that goes on, and may store its format only after reading has begun.
pub(crate) struct TopicRecords {
    stored: StoredFormat,
    given: ReadOptions,
    /// The stored format that `records` were made from.
    made_from: Option<Arc<dyn RecordFormat>>,
    pub(crate) records: JsonRecords,
}

impl TopicRecords {
    /// `otherwise` describes the format of a topic that has stored none.
    pub(crate) fn open(
        topic: &Topic,
        given: &ReadOptions,
        otherwise: Option<String>,
    ) -> Result<Self> {
        let stored = StoredFormat::open(&topic.current()?, Some(factory(given, otherwise)))?;
        Ok(Self {
            stored,
            given: given.clone(),
            made_from: None,
            records: JsonRecords::by("the topic", given, given),
        })
    }

    /// Readies `records` for this message, and says whether they have changed.
    #[inline]
    pub(crate) fn follow(&mut self, message: Message<'_>) -> Result<bool> {
        let format = self.stored.of(message)?;
        if self.made_from.as_ref().is_some_and(|known| Arc::ptr_eq(known, format)) {
            return Ok(false);
        }
        self.records =
            JsonRecords::of_messages("the topic", Some(&format.description()), &self.given)?;
        self.made_from = Some(format.clone());
        Ok(true)
    }
}
