use std::time::{SystemTime, UNIX_EPOCH};
use std::{borrow::Cow, fmt};

use base64::prelude::{BASE64_STANDARD, Engine};
use geoshard_core::Rejection;
use serde::{Deserialize, Serialize};

/// Something that could not be delivered, with its bytes and the reason.
///
/// It displays as its source and its reason, and serialises as `docs/formats.md` describes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DeadLetter {
    time_ms: u64,
    source: String,
    kind: String,
    reason: String,
    #[serde(flatten)]
    content: Content,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Content {
    Record(String),
    RecordBase64(String),
    Fragments(Vec<String>),
}

impl DeadLetter {
    /// A letter for the record that `source` names, such as a file and a line.
    pub fn new(source: impl Into<String>, rejection: &Rejection, bytes: Vec<u8>) -> Self {
        let encoded = |bad: std::string::FromUtf8Error| BASE64_STANDARD.encode(bad.as_bytes());
        let content = String::from_utf8(bytes).map_err(encoded);
        Self::with(
            source.into(),
            rejection,
            content.map_or_else(Content::RecordBase64, Content::Record),
        )
    }

    /// A letter for chunks that did not become a record.
    pub fn of_fragments(
        source: impl Into<String>,
        rejection: &Rejection,
        chunks: Vec<String>,
    ) -> Self {
        Self::with(source.into(), rejection, Content::Fragments(chunks))
    }

    fn with(source: String, rejection: &Rejection, content: Content) -> Self {
        let kind = serde_json::to_value(rejection.kind()).unwrap_or_default();
        let time = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        Self {
            time_ms: time.as_millis() as u64,
            source,
            kind: kind.as_str().unwrap_or_default().to_owned(),
            reason: rejection.to_string(),
            content,
        }
    }

    /// Where it came from.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// The [`RejectionKind`](geoshard_core::RejectionKind), as JSON spells it.
    pub fn kind(&self) -> &str {
        &self.kind
    }

    /// What is wrong.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// The record, or the fragments with a newline between each two.
    pub fn bytes(&self) -> Cow<'_, [u8]> {
        match &self.content {
            Content::Record(text) => text.as_bytes().into(),
            Content::RecordBase64(text) => BASE64_STANDARD.decode(text).unwrap_or_default().into(),
            Content::Fragments(chunks) => chunks.join("\n").into_bytes().into(),
        }
    }

    pub(crate) fn messages(&self) -> Vec<Cow<'_, [u8]>> {
        match &self.content {
            Content::Fragments(chunks) => {
                chunks.iter().map(|chunk| chunk.as_bytes().into()).collect()
            }
            _ => vec![self.bytes()],
        }
    }
}

impl fmt::Display for DeadLetter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.source, self.reason)
    }
}
