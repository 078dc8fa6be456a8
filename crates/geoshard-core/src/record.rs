//! A record keeps its own shape. A record format finds its geometry and its fields.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use crate::geojson::{self, compact, field_text, json_at, member, one_line, text_of};
use crate::hash::sha256_half;
use crate::{Change, Geometry, Rejection};

/// Reads records of one encoding. Routing, event ids, chunks, windows and migration know no more than this.
pub trait RecordFormat: Send + Sync {
    /// Finds the record's geometry, and validates it.
    ///
    /// # Errors
    /// If the bytes are not of this format, or hold no valid geometry.
    fn parse<'a>(&self, bytes: &'a [u8]) -> Result<Record<'a>, Rejection>;

    /// Text from which the same format can be made again. A topic stores it.
    fn description(&self) -> String;

    /// Whether its records can lie in a topic that has stored this description.
    #[doc(hidden)]
    fn can_join(&self, stored: &str) -> bool {
        self.description() == stored
    }

    /// As [`parse`](Self::parse), for the value of a topic's message, which may be in a binary encoding.
    ///
    /// # Errors
    /// The same, or if its schema cannot be had.
    #[inline]
    fn parse_payload<'a>(&self, payload: Payload<'a>) -> Result<Record<'a>, Rejection> {
        self.parse(payload.value)
    }

    /// What it says of a row, if it is a [change](Record::is_change). That may be so although it cannot be parsed.
    fn change(&self, _payload: Payload<'_>) -> Option<Change> {
        None
    }
}

/// The value of a message, with what its headers say of its encoding.
#[derive(Debug, Clone, Copy)]
pub struct Payload<'a> {
    /// Its bytes.
    pub value: &'a [u8],
    /// The header that names its schema in a registry, where the value itself does not.
    pub schema_id: Option<&'a [u8]>,
}

impl Payload<'_> {
    /// The first 16 bytes, big-endian, of the SHA-256 digest of its bytes.
    pub fn content_id(self) -> u128 {
        sha256_half(self.value)
    }
}

impl<'a> From<&'a [u8]> for Payload<'a> {
    fn from(value: &'a [u8]) -> Self {
        Self { value, schema_id: None }
    }
}

/// The format of [`Record::parse`]. Every other format takes these records too.
#[derive(Debug, Clone, Copy, Default)]
pub struct GeoJson;

impl RecordFormat for GeoJson {
    fn parse<'a>(&self, bytes: &'a [u8]) -> Result<Record<'a>, Rejection> {
        Record::parse(bytes)
    }

    fn description(&self) -> String {
        r#"{"encoding":"geojson"}"#.to_owned()
    }
}

/// All of a record but its geometry, where that is not JSON text: a table's row, or a binary message.
pub trait RecordContent: Send + Sync {
    /// What is sent, and what the event id is made from.
    fn bytes(&self) -> &[u8];

    /// As [`Record::field`].
    ///
    /// # Errors
    /// If there is no such field, or it is neither a string nor a number.
    fn field(&self, path: &str) -> Result<String, Rejection>;

    /// Whether the bytes are a Feature on one line, so that they need no format to be read again.
    fn is_geojson(&self) -> bool {
        false
    }

    /// As [`Record::is_change`].
    fn is_change(&self) -> bool {
        false
    }
}

/// A record whose geometry has passed validation, with its content untouched.
#[derive(Clone)]
pub struct Record<'a> {
    geometry: Geometry,
    content: Content<'a>,
}

#[derive(Clone)]
enum Content<'a> {
    Json {
        text: &'a str,
        /// Whether there is white space between tokens.
        is_spaced: bool,
        is_geojson: bool,
    },
    Other(Arc<dyn RecordContent + 'a>),
}

impl<'a> Record<'a> {
    /// Parses and validates a GeoJSON Feature or geometry.
    ///
    /// # Errors
    /// If it is not GeoJSON in UTF-8, declares a CRS other than WGS 84, or has a geometry that is
    /// null, empty, not finite, out of range or invalid. Nothing is ever repaired.
    #[inline]
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Rejection> {
        let text = text_of(bytes)?;
        let (geometry, is_spaced) = geojson::read(text)?;
        Ok(Self { geometry, content: Content::Json { text, is_spaced, is_geojson: true } })
    }

    /// For a [`RecordFormat`], which has found this geometry in this content.
    pub fn new(geometry: Geometry, content: impl RecordContent + 'a) -> Self {
        Self { geometry, content: Content::Other(Arc::new(content)) }
    }

    /// A JSON object that a scanner has been through.
    #[doc(hidden)]
    #[inline]
    pub fn of_json(geometry: Geometry, text: &'a str, is_spaced: bool) -> Self {
        Self { geometry, content: Content::Json { text, is_spaced, is_geojson: false } }
    }

    /// The checked geometry.
    pub fn geometry(&self) -> &Geometry {
        &self.geometry
    }

    /// Whether [`parse`](Self::parse) can read its [`bytes`](Self::bytes).
    pub fn is_geojson(&self) -> bool {
        match &self.content {
            Content::Json { is_geojson, .. } => *is_geojson,
            Content::Other(content) => content.is_geojson(),
        }
    }

    /// Whether it is an event of change data capture, of which its [format](RecordFormat::change) can tell more.
    #[inline]
    pub fn is_change(&self) -> bool {
        matches!(&self.content, Content::Other(content) if content.is_change())
    }

    /// The record as it was given. Only JSON that spans lines changes: it loses the white space between
    /// its tokens.
    #[inline]
    pub fn bytes(&self) -> Cow<'_, [u8]> {
        match &self.content {
            Content::Json { text, is_spaced, .. } => match one_line(text, *is_spaced) {
                Cow::Borrowed(line) => line.as_bytes().into(),
                Cow::Owned(line) => line.into_bytes().into(),
            },
            Content::Other(content) => content.bytes().into(),
        }
    }

    /// Its [`bytes`](Self::bytes), for a format of text.
    pub fn line(&self) -> Cow<'a, str> {
        match &self.content {
            Content::Json { text, is_spaced, .. } => one_line(text, *is_spaced),
            Content::Other(content) => String::from_utf8_lossy(content.bytes()).into_owned().into(),
        }
    }

    /// The first 16 bytes, big-endian, of the SHA-256 digest of the record. Of JSON, that leaves out the
    /// white space between its tokens.
    pub fn content_id(&self) -> u128 {
        match &self.content {
            Content::Json { text, is_spaced: true, .. } => sha256_half(compact(text).as_bytes()),
            Content::Json { text, .. } => sha256_half(text.as_bytes()),
            Content::Other(content) => sha256_half(content.bytes()),
        }
    }

    /// A string's value or a number's spelling, at a path such as `vehicle.id`. Of a Feature, that is
    /// among its properties, or else its own members, such as `id`.
    ///
    /// # Errors
    /// If there is no such field, or it holds anything else.
    pub fn field(&self, path: &str) -> Result<Cow<'a, str>, Rejection> {
        let (text, is_geojson) = match &self.content {
            Content::Json { text, is_geojson, .. } => (*text, *is_geojson),
            Content::Other(content) => return content.field(path).map(Cow::Owned),
        };
        let at = |object| json_at(object, path, |name, step| name == step);
        let properties = is_geojson.then(|| member(text, "properties")).flatten();
        let property = properties.and_then(at).filter(|value| *value != "null");
        field_text(property.or_else(|| at(text)), path)
    }
}

impl fmt::Debug for Record<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Record")
            .field("geometry", &self.geometry)
            .field("line", &self.line())
            .finish()
    }
}
