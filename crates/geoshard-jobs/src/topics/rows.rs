//! What a topic's message is to a lake: a row, a delete, or nothing.

use std::collections::BTreeMap;
use std::io::Write;
use std::str::FromStr;
use std::time::{Duration, UNIX_EPOCH};

use geoshard_core::{ChangeKind, Rejection, RejectionKind, text_of};
use geoshard_io::{JsonFormat, RowEvent, name_aside, with_members};
use geoshard_lake::Sent;
use geoshard_stream::Message;
use serde_json::value::RawValue;
use serde_json::{Value, json};

/// A column that a lake can have for where a row came from. Its name starts with `_`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum MessageColumn {
    /// `_topic_partition`, since Iceberg has a `_partition` of its own.
    Partition,
    /// `_offset`
    Offset,
    /// `_timestamp`, which is the message's.
    Timestamp,
    /// `_event_id`, which is null for another producer's message.
    EventId,
}

impl MessageColumn {
    const ALL: [Self; 4] = [Self::Partition, Self::Offset, Self::Timestamp, Self::EventId];

    pub(crate) fn name(self) -> &'static str {
        ["_topic_partition", "_offset", "_timestamp", "_event_id"][self as usize]
    }

    fn of(self, message: Message<'_>) -> Value {
        match self {
            Self::Partition => message.partition().into(),
            Self::Offset => message.offset().into(),
            Self::EventId => message.event_id().into(),
            Self::Timestamp => {
                const YEAR_10000_MS: u64 = 253_402_300_800_000;
                let time = message.timestamp_ms().filter(|time| *time < YEAR_10000_MS);
                let time = time.map(|time| UNIX_EPOCH + Duration::from_millis(time));
                time.map(|time| humantime::format_rfc3339_millis(time).to_string()).into()
            }
        }
    }
}

impl FromStr for MessageColumn {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let name = name.trim().trim_start_matches('_').replace('-', "_");
        let found = Self::ALL.into_iter().find(|own| {
            own.name()[1..].trim_start_matches("topic_")
                == name.to_lowercase().trim_start_matches("topic_")
        });
        found.ok_or("the columns are partition, offset, timestamp and event-id")
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Made {
    /// The message's value is the row, and nothing was appended.
    SameRow,
    Row,
    /// A row that a sink upserts. Its id alone comes first, in so many bytes.
    Upsert {
        id_bytes: usize,
        is_change: bool,
    },
    /// It has only the id.
    Delete,
    Nothing,
}

#[derive(Clone, Default)]
pub(crate) struct RowMaker {
    pub(crate) upsert_by: Vec<String>,
    pub(crate) columns: Vec<MessageColumn>,
    /// Whether later commits may bring earlier events, as where partitions are read as they come.
    pub(crate) is_continuous: bool,
}

impl RowMaker {
    /// Appends the JSON of what a message stands for.
    #[inline]
    pub(crate) fn make(
        &self,
        message: Message<'_>,
        format: &JsonFormat,
        out: &mut Vec<u8>,
    ) -> Result<Made, Rejection> {
        let upserts = !self.upsert_by.is_empty();
        // Where all partitions are read to one end, the event itself is among them.
        if message.is_retraction() && !(upserts && self.is_continuous) {
            return Ok(Made::Nothing);
        } else if message.is_tombstone() {
            return if upserts {
                self.delete_by_key(message, format, out)
            } else {
                Ok(Made::Nothing)
            };
        }
        let json = format.decode(message.payload())?;
        let may_be_wrapped =
            json.get(1..).is_some_and(|rest| rest.trim_ascii_start().starts_with(b"\"schema\""));
        if !upserts && self.columns.is_empty() && !may_be_wrapped {
            let is_same = std::ptr::eq(&*json, message.value());
            out.extend_from_slice(if is_same { &[] } else { &json });
            return Ok(if is_same { Made::SameRow } else { Made::Row });
        }
        let event = RowEvent::of(text_of(&json)?);
        let row = match event.kind {
            _ if !upserts => event.whole,
            Some(ChangeKind::Truncate) => {
                let reason = "it truncates its table, which is not applied: delete the lake's rows with `geoshard lake delete`";
                return Err(Rejection::new(RejectionKind::Field, reason));
            }
            kind if kind == Some(ChangeKind::Delete) || message.is_retraction() => {
                return match self.write_id(event, out) {
                    Ok(()) => Ok(Made::Delete),
                    Err(fault) if self.delete_by_key(message, format, out)? == Made::Nothing => {
                        Err(fault)
                    }
                    Err(_) => Ok(Made::Delete),
                };
            }
            _ => {
                // A row that is no JSON has a better reason to be rejected.
                let lacking = self.upsert_by.iter().find(|path| event.value(path).is_none());
                if let Some(path) = lacking.filter(|_| geoshard_core::json_line(&json).is_ok()) {
                    return Err(no_id(path));
                }
                event.row.unwrap_or(event.whole)
            }
        };
        let start = out.len();
        let made = match upserts && self.is_continuous && self.write_id(event, out).is_ok() {
            true => Made::Upsert { id_bytes: out.len() - start, is_change: event.kind.is_some() },
            false => Made::Row,
        };
        self.write_row(row, message, format, out).map(|()| made)
    }

    fn write_row(
        &self,
        row: &str,
        message: Message<'_>,
        format: &JsonFormat,
        out: &mut Vec<u8>,
    ) -> Result<(), Rejection> {
        let has_sent = self.is_continuous && !self.upsert_by.is_empty();
        let sent = has_sent.then(|| (Sent::COLUMN, Sent(message.sending()).to_string().into()));
        let (mut names, mut added) = (Vec::new(), Vec::new());
        for (name, value) in
            self.columns.iter().map(|own| (own.name(), own.of(message))).chain(sent)
        {
            let comma = if names.is_empty() { "" } else { "," };
            write!(added, "{comma}\"{name}\":{value}").expect("a vector takes every write");
            names.push(name);
        }
        if names.is_empty() {
            out.extend_from_slice(row.as_bytes());
            return Ok(());
        }
        let Err(name) = with_members(row, (&names, &added), format, out) else { return Ok(()) };
        let refusal = || {
            Rejection::new(
                RejectionKind::Field,
                format!("it has a field {name:?}, which is a column that geoshard adds"),
            )
        };
        // The message's own field gives way, as it does to a key.
        let members =
            serde_json::from_str::<BTreeMap<String, &RawValue>>(row).map_err(|_| refusal())?;
        let aside = |own: &String| match names.iter().any(|name| name.eq_ignore_ascii_case(own)) {
            true => name_aside(own),
            false => own.clone(),
        };
        let renamed = BTreeMap::from_iter(members.iter().map(|(own, value)| (aside(own), value)));
        let row = serde_json::to_string(&renamed)
            .ok()
            .filter(|_| renamed.len() == members.len())
            .ok_or_else(refusal)?;
        with_members(&row, (&names, &added), format, out).map_err(|_| refusal())
    }

    /// Only a key whose fields are the id's is taken to name a row.
    fn delete_by_key(
        &self,
        message: Message<'_>,
        format: &JsonFormat,
        out: &mut Vec<u8>,
    ) -> Result<Made, Rejection> {
        let key = match message.source_key().map(|key| format.decode_key(key)) {
            Some(Err(fault)) if !fault.blames_record() => return Err(fault),
            key => key.and_then(Result::ok).unwrap_or_default(),
        };
        let written = text_of(&key).and_then(|key| self.write_id(RowEvent::of(key), out));
        Ok(if written.is_ok() { Made::Delete } else { Made::Nothing })
    }

    /// The other values of a deleted row may be stand-ins, so they must not shape the lake's columns.
    fn write_id(&self, event: RowEvent<'_>, out: &mut Vec<u8>) -> Result<(), Rejection> {
        let value = |path: &String| event.value(path).ok_or_else(|| no_id(path));
        let values = self.upsert_by.iter().map(value).collect::<Result<Vec<_>, _>>()?;
        let paths = self.upsert_by.iter().map(String::as_str);
        out.extend_from_slice(object_of(&Vec::from_iter(paths.zip(values))).as_bytes());
        Ok(())
    }
}

/// With these values at these paths.
fn object_of(values: &[(&str, &str)]) -> String {
    let mut members = Vec::new();
    for &(path, value) in values {
        let Some((outer, _)) = path.split_once('.') else {
            members.push(format!("{}:{value}", json!(path)));
            continue;
        };
        let inner = values
            .iter()
            .filter_map(|(own, value)| Some((own.strip_prefix(outer)?.strip_prefix('.')?, *value)));
        members.push(format!("{}:{}", json!(outer), object_of(&Vec::from_iter(inner))));
    }
    members.dedup();
    format!("{{{}}}", members.join(","))
}

fn no_id(path: &str) -> Rejection {
    Rejection::new(RejectionKind::Field, format!("it has no {path:?}, so it cannot be upserted"))
}
