//! JSON records as rows: a column for each property and for each other member, then the geometry.

mod columns;
mod feature;
mod flat_geometry;
mod types;

use std::borrow::Cow;
use std::sync::Arc;

use arrow_array::builder::BinaryBuilder;
use arrow_array::{Array, RecordBatch};
pub(super) use columns::FeatureColumns;
use columns::{MOST_COLUMNS, TextColumns};
use feature::Feature;
use geoshard_core::{Rejection, json_line, text_of};
use serde_json::Value;

use crate::geometry::feature_text;
use crate::json_format::members;
use crate::spelling::is_missing;
use crate::{Batch, JsonConverter, LateNotes, RawRecord, ReadError, Reader, Rejected, non_finite};

pub(crate) type OnLines<'a> = &'a mut dyn FnMut(&[u8]);

/// What came of one batch of records.
pub(super) struct ParsedBatch {
    /// For [`FeatureColumns::texts`].
    pub(super) batch: RecordBatch,
    pub(super) rejected: Vec<Rejected>,
    /// The rows as GeoJSON lines, if they were asked for.
    pub(super) lines: Vec<u8>,
}

/// Parses on all the threads that the reader's options allow, and gives `take` the batches in order.
pub(super) fn parse(
    mut reader: Reader,
    keeps_lines: bool,
    mut take: impl FnMut(ParsedBatch) -> Result<(), ReadError>,
) -> Result<FeatureColumns, ReadError> {
    let (name, options, notes) = (reader.name().to_owned(), reader.options(), reader.late_notes());
    let converter = reader.converter.take();
    let converter = converter.unwrap_or_else(|| JsonConverter::new(&name, &options, &notes));
    let converter = converter.making_features();
    let work = |batch: &Batch| {
        // Notes would otherwise come in the order in which threads happen to meet their causes.
        let notes = LateNotes::default();
        let mut rows = RowBuilder::new(converter.with_notes(&notes), batch, keeps_lines);
        let mut scratch = Feature::default();
        batch.iter().for_each(|raw| rows.add(raw, &mut scratch));
        (rows.finish(), notes)
    };
    let mut columns = FeatureColumns::default();
    reader.process_here(options.threads(), work, |((parsed, found), own_notes)| {
        notes.append(&own_notes);
        take(parsed)?;
        columns.widen(found);
        if columns.count() > MOST_COLUMNS {
            let reason = format!("it is over the limit of {MOST_COLUMNS} distinct properties");
            return Err(ReadError::damaged(&name, reason));
        }
        Ok(())
    })?;
    Ok(columns)
}

/// As `{}`, or a point at `[null,null]`, which is how exports write a row with no position.
fn has_no_coordinates(geometry: &str) -> bool {
    let is_none = |value: &Value| {
        value.is_null() || value.as_str().is_some_and(|text| text.is_empty() || is_missing(text))
    };
    match serde_json::from_str(geometry) {
        Ok(Value::Object(own)) => match own.get("coordinates") {
            Some(Value::Array(numbers)) => numbers.iter().all(is_none),
            Some(other) => is_none(other),
            None => own.is_empty(),
        },
        other => other.is_ok_and(|other| is_none(&other)),
    }
}

struct RowBuilder {
    converter: JsonConverter,
    own: TextColumns,
    properties: TextColumns,
    geometries: BinaryBuilder,
    rejected: Vec<Rejected>,
    lines: Option<Vec<u8>>,
    /// Of the first plain object that lacks the members for a position.
    position_fault: Option<Rejection>,
}

impl RowBuilder {
    fn new(converter: JsonConverter, batch: &Batch, keeps_lines: bool) -> Self {
        let rows = batch.iter().len();
        Self {
            converter,
            own: TextColumns::new(rows),
            properties: TextColumns::new(rows),
            geometries: BinaryBuilder::with_capacity(rows, rows * crate::geometry::POINT_BYTES),
            rejected: Vec::new(),
            position_fault: None,
            lines: keeps_lines.then(Vec::new),
        }
    }

    #[inline]
    fn add<'a>(&mut self, raw: RawRecord<'a>, feature: &mut Feature<'a>) {
        let text = raw.unparsed().and_then(text_of).ok();
        let is_one_line = |text: &&str| self.lines.is_none() || !text.contains(['\n', '\r']);
        let Some(text) =
            text.filter(is_one_line).filter(|text| feature.scan(text, &self.converter).is_some())
        else {
            return self.add_converted(raw);
        };
        self.push(feature, || match feature.was_plain {
            true => feature_text(&feature.properties, &feature.wkb).into(),
            false => text.as_bytes().into(),
        });
    }

    /// The plain path, for any record at all: it is made a Feature in WGS 84, and that is read.
    fn add_converted(&mut self, raw: RawRecord<'_>) {
        let (rejection, made) = match self.converter.convert_record(raw) {
            Err(rejection) => (rejection, None),
            Ok(made) => match self.add_feature(made.as_deref().unwrap_or(raw.bytes())) {
                Ok(()) => return,
                Err(rejection) => (rejection, made),
            },
        };
        if raw.unparsed().ok().and_then(|bytes| self.add_placeless(bytes)).is_none() {
            let mut rejected = raw.rejected(rejection);
            rejected.bytes = made.unwrap_or(rejected.bytes);
            self.rejected.push(rejected);
        }
    }

    /// Adds a record whose only fault is that it has no position.
    fn add_placeless(&mut self, bytes: &[u8]) -> Option<()> {
        let bytes = non_finite::respelled_or_same(bytes);
        let text = text_of(&bytes).ok()?;
        let mut own = members(text)?;
        if let Some(fault) = self.converter.format.position_fault(text) {
            self.position_fault.get_or_insert(fault);
            return self.add_feature(&feature_text(&own, &[])).ok();
        }
        let get = |wanted| own.iter().find(|(name, _)| name == wanted).map(|(_, value)| *value);
        let is_feature =
            get("type").map_or(get("geometry").is_some(), |kind| kind == "\"Feature\"");
        (is_feature && get("geometry").is_none_or(has_no_coordinates)).then_some(())?;
        own.retain(|(name, _)| name != "geometry" && name != "crs");
        let own = own.iter().map(|(name, value)| format!("{}:{value},", Value::from(&**name)));
        self.add_feature(format!("{{{}\"geometry\":null}}", String::from_iter(own)).as_bytes()).ok()
    }

    fn add_feature(&mut self, bytes: &[u8]) -> Result<(), Rejection> {
        let line = self.lines.is_some().then(|| json_line(bytes));
        let text = line.iter().flatten().next().map_or(bytes, |line| line.as_bytes());
        let feature = Feature::parse(text, &self.converter)?;
        line.iter().try_for_each(|line| line.as_ref().map(drop).map_err(Rejection::clone))?;
        self.push(&feature, || text.into());
        Ok(())
    }

    #[inline]
    fn push<'a>(&mut self, feature: &Feature<'_>, line: impl FnOnce() -> Cow<'a, [u8]>) {
        self.own.add(&feature.own);
        self.properties.add(&feature.properties);
        self.geometries.append_option(Some(&feature.wkb).filter(|wkb| !wkb.is_empty()));
        if let Some(lines) = &mut self.lines {
            lines.extend_from_slice(&line());
            lines.push(b'\n');
        }
    }

    fn finish(mut self) -> (ParsedBatch, FeatureColumns) {
        let geometries = Arc::new(self.geometries.finish());
        let has_position = geometries.null_count() < geometries.len();
        let (batch, mut columns) = FeatureColumns::of_batch(self.own, self.properties, geometries);
        (columns.has_position, columns.position_fault) = (has_position, self.position_fault);
        let (rejected, lines) = (self.rejected, self.lines.unwrap_or_default());
        (ParsedBatch { batch, rejected, lines }, columns)
    }
}

#[cfg(test)]
mod tests;
