use std::time::{SystemTime, UNIX_EPOCH};
use std::{borrow::Cow, fmt};

use base64::prelude::{BASE64_STANDARD, Engine};
use geoshard_core::Rejection;
use serde::{Deserialize, Serialize};

use crate::Message;
use crate::carried::{Carried, CarriedJson};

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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    carried: Option<Box<CarriedJson>>,
    /// What a sink needs to land it later. The jobs crate has its form.
    #[doc(hidden)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub row: Option<Box<serde_json::Value>>,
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

    /// A letter for a topic's message, with its key, headers and timestamp.
    pub fn of_message(message: Message<'_>, rejection: &Rejection) -> Self {
        Self::new(message.to_string(), rejection, message.value().to_vec())
            .carrying(message.carried())
    }

    pub(crate) fn carrying(self, carried: Option<Carried<'_>>) -> Self {
        Self { carried: carried.map(|own| Box::new(own.into())), ..self }
    }

    /// What it carries, packed.
    pub(crate) fn carried(&self) -> Vec<u8> {
        let mut packed = Vec::new();
        self.carried.iter().for_each(|own| own.pack(&mut packed));
        packed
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
            carried: None,
            row: None,
        }
    }

    /// The same, with another reason.
    #[doc(hidden)]
    #[must_use]
    pub fn rejected_again(self, rejection: &Rejection) -> Self {
        Self { reason: rejection.to_string(), ..self }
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
