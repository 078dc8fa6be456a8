//! Records that are more than their own JSON: a binary message, and a change to a row.

use std::borrow::Cow;

use geoshard_core::{
    Change, ChangeKind, Geometry, Payload, Record, RecordContent, RecordFormat, Rejection,
    RejectionKind, field_text, json_at, json_line, text_of,
};

use super::debezium::{self, Envelope};
use super::{JsonFormat, members};
use crate::payload;

/// A record's bytes, and the JSON that they stand for.
struct Decoded<'a> {
    bytes: Cow<'a, [u8]>,
    json: Cow<'a, [u8]>,
    is_change: bool,
}

impl RecordContent for Decoded<'_> {
    fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Of a change, it is looked for in the row first.
    fn field(&self, path: &str) -> Result<String, Rejection> {
        let whole = text_of(&self.json)?;
        let at = |object, path| json_at(object, path, |name, step| name == step);
        let in_row = || at(RowEvent::of(whole).row?, debezium::in_row(path));
        let found = self.is_change.then(in_row).flatten().or_else(|| at(whole, path));
        let found = found.or_else(|| at(at(whole, "properties")?, path));
        field_text(found, path).map(Cow::into_owned)
    }

    fn is_change(&self) -> bool {
        self.is_change
    }
}

/// A JSON record, as one that puts a row into a table or takes one out.
#[derive(Clone, Copy)]
pub struct RowEvent<'a> {
    /// The record, without Kafka Connect's schema.
    pub whole: &'a str,
    /// The row: that of a change, or else all of the record.
    pub row: Option<&'a str>,
    /// What happened, if it is a change.
    pub kind: Option<ChangeKind>,
    before: Option<&'a str>,
}

impl<'a> RowEvent<'a> {
    /// Text that is no object is its own row.
    pub fn of(text: &'a str) -> Self {
        let own = members(text).unwrap_or_default();
        if let Some(inner) = debezium::payload(&own).filter(|inner| inner.starts_with('{')) {
            return Self::of(inner);
        }
        match Envelope::of(&own) {
            Some(own) => {
                Self { whole: text, row: own.row(), kind: Some(own.kind), before: own.before }
            }
            None => {
                Self { whole: text, row: Some(text), kind: debezium::flattened(&own), before: None }
            }
        }
    }

    /// The row's value at a path in any case, as JSON, unless that is null.
    pub fn value(&self, path: &str) -> Option<&'a str> {
        let at = |object, path| {
            json_at(object, path, str::eq_ignore_ascii_case).filter(|value| *value != "null")
        };
        let row = self.row?;
        at(row, path).or_else(|| at(at(row, "properties")?, path))
    }
}

/// Appends a record with more members, which are given by their names and as JSON with no braces. GeoJSON has them
/// as properties. A record that is no object stays as it is.
///
/// # Errors
/// The name of one that the record has already.
pub fn with_members<'n>(
    record: &str,
    (names, added): (&[&'n str], &[u8]),
    format: &JsonFormat,
    out: &mut Vec<u8>,
) -> Result<(), &'n str> {
    let Some(own) = members(record) else {
        out.extend_from_slice(record.as_bytes());
        return Ok(());
    };
    let has = |name| debezium::get(&own, name).is_some();
    let is_geojson = format.is_geojson(&own) && (has("type") || has("properties"));
    let properties =
        debezium::get(&own, "properties").filter(|all| is_geojson && all.starts_with('{'));
    let taken = properties.and_then(members).unwrap_or(own);
    let is_taken = |name: &&&str| taken.iter().any(|(own, _)| own.eq_ignore_ascii_case(name));
    names.iter().find(is_taken).map_or(Ok(()), |name| Err(*name))?;
    let object = properties.unwrap_or(record.trim_end());
    let end = object.as_ptr() as usize - record.as_ptr() as usize + object.len() - 1;
    let (opening, closing) = match is_geojson && properties.is_none() {
        true => (",\"properties\":{", "}"),
        false => (if taken.is_empty() { "" } else { "," }, ""),
    };
    for piece in [
        &record.as_bytes()[..end],
        opening.as_bytes(),
        added,
        closing.as_bytes(),
        &record.as_bytes()[end..],
    ] {
        out.extend_from_slice(piece);
    }
    Ok(())
}

impl JsonFormat {
    /// A message's value as JSON, by the [schemas](crate::ReadOptions::schemas) of its options.
    ///
    /// # Errors
    /// If it is not of its schema, or that cannot be had.
    #[inline]
    pub fn decode<'a>(&self, payload: Payload<'a>) -> Result<Cow<'a, [u8]>, Rejection> {
        payload::to_json(self.builder.options.schemas.as_ref(), payload)
    }

    /// As [`decode`](Self::decode), for a message's key.
    ///
    /// # Errors
    /// The same.
    pub fn decode_key<'a>(&self, key: Payload<'a>) -> Result<Cow<'a, [u8]>, Rejection> {
        payload::to_json(self.builder.options.schemas.as_ref().filter(|own| own.has_keys()), key)
    }

    #[inline]
    pub(super) fn parse_decoded<'a>(&self, payload: Payload<'a>) -> Result<Record<'a>, Rejection> {
        let json = self.decode(payload)?;
        if matches!(json, Cow::Borrowed(own) if own.len() == payload.value.len()) {
            return self.parse(payload.value);
        }
        let inner = self.parse(&json)?;
        let (geometry, is_change) = (inner.geometry().clone(), inner.is_change());
        drop(inner);
        Ok(Record::new(geometry, Decoded { bytes: payload.value.into(), json, is_change }))
    }

    pub(super) fn change_in(&self, payload: Payload<'_>) -> Option<Change> {
        let json = self.decode(payload).ok()?;
        let event = RowEvent::of(text_of(&json).ok()?);
        let (kind, placed) =
            (event.kind?, |row: &str| self.geometry(row, &members(row)?).map(Some).transpose());
        let before = event.before.and_then(|row| {
            // Where it lacks the old values, Debezium gives zeros for the columns that cannot be null.
            let geometry = placed(row)?.ok().filter(|own| own.bbox() != [0.0; 4])?;
            let json = Cow::Owned(row.into());
            Some(Record::new(geometry, Decoded { bytes: Cow::default(), json, is_change: true }))
        });
        let fault = event.row.and_then(placed).map(Result::err);
        let lacks_position =
            fault.is_none_or(|fault| fault.is_some_and(|own| own.kind() == RejectionKind::Empty));
        Some(Change { kind, before, lacks_position })
    }
}

/// A change in JSON, which has this geometry.
pub(super) fn change_record(geometry: Geometry, text: &str) -> Result<Record<'_>, Rejection> {
    let bytes = match json_line(text.as_bytes())? {
        Cow::Borrowed(line) => line.as_bytes().into(),
        Cow::Owned(line) => line.into_bytes().into(),
    };
    Ok(Record::new(geometry, Decoded { bytes, json: text.as_bytes().into(), is_change: true }))
}
