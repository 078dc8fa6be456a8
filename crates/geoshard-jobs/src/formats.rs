//! Reading JSON by a caller's options, and by what a topic has stored where those are silent.

use std::sync::Arc;

use geoshard_io::{JsonConverter, JsonFormat, LateNotes, ReadOptions};
use geoshard_stream::{FormatFactory, Keyer, Topic, TopicError};

use crate::{JobError, Result};

/// The description of a topic's record format, if it has stored one.
pub(crate) fn stored_format(topic: &Topic) -> Result<Option<String>> {
    match topic.record_settings() {
        // Another producer's topic needs no right to read beside it.
        Err(TopicError::Refused(_)) => Ok(None),
        settings => Ok(settings?.format),
    }
}

/// The options for plain objects. A stored CRS is theirs alone, since a topic's GeoJSON is WGS 84.
pub(crate) fn plain_options(stored: Option<&str>, given: &ReadOptions) -> Result<ReadOptions> {
    let merged = stored.map(|stored| JsonFormat::options_of(stored, given)).transpose();
    Ok(merged.map_err(JobError::Format)?.unwrap_or_else(|| given.clone()))
}

/// Makes the format that a topic has stored, or else the one that is described by `otherwise`.
pub(crate) fn factory(given: &ReadOptions, otherwise: Option<String>) -> FormatFactory {
    let given = given.clone();
    Arc::new(move |stored| {
        let options = plain_options(stored.or(otherwise.as_deref()), &given);
        Ok(Arc::new(JsonFormat::new(&options.map_err(|error| error.to_string())?)))
    })
}

/// Keys JSON records one at a time, by the rules for the lines of a file.
pub struct JsonKeyer {
    /// It reads plain objects as they are.
    pub keyer: Keyer,
    /// It reprojects GeoJSON, which the keyer takes only in WGS 84.
    pub converter: JsonConverter,
    /// Which members were taken for the geometry, and the like.
    pub notes: LateNotes,
}

impl JsonKeyer {
    pub(crate) fn new(
        keyer: Keyer,
        name: &str,
        stored: Option<&str>,
        given: &ReadOptions,
        notes: LateNotes,
    ) -> Result<Self> {
        let format = Arc::new(JsonFormat::named(name, &plain_options(stored, given)?, &notes));
        let converter = JsonConverter::new(name, given, &notes).with_format(format.clone());
        Ok(Self { keyer: keyer.with_format(format), converter, notes })
    }
}
