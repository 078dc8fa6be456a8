//! The files behind a table, and what each holds.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow_schema::{DataType, Field, Fields, Schema};

use super::conversion::Conversion;
use super::files::InputFile;
use super::json::FeatureColumns;
use super::parsed::{Parsed, Types};
use super::store::Store;
use crate::{Footer, GeometryColumn, Input, InputFormat, LateNotes, Listed, ReadError, Rejected};

pub(super) struct Source {
    pub(super) name: Arc<str>,
    pub(super) location: Input,
    pub(super) identity: String,
    pub(super) format: Format,
    /// The columns that the table takes from the file itself.
    pub(super) fields: Fields,
    /// The columns that it takes from the file's directories.
    pub(super) keys: Vec<(String, Option<String>)>,
    pub(super) geometries: Vec<GeometryColumn>,
    pub(super) area_column: Option<String>,
    /// The rows and the bytes before compression of each row group, or of each parsed batch.
    pub(super) row_groups: Vec<(u64, u64)>,
    pub(super) conversion: Option<Conversion>,
    /// How many of its rows the conversion leaves out.
    pub(super) rejected: AtomicU64,
}

pub(super) enum Format {
    Parquet { size: u64 },
    Parsed(Arc<Parsed>),
}

pub(super) type OnRejected<'a> = &'a mut dyn FnMut(&[Rejected]) -> io::Result<()>;

pub(super) fn report(
    records: &[Rejected],
    input: impl ToString,
    rejected: OnRejected<'_>,
) -> Result<(), ReadError> {
    rejected(records).map_err(|cause| ReadError::damaged(input, cause))
}

pub(super) fn open_all(
    files: &[InputFile],
    rejected: OnRejected<'_>,
    notes: &LateNotes,
) -> Result<Vec<Source>, ReadError> {
    let (mut sources, mut store) = (Vec::<Source>::new(), Store::default());
    for file in files {
        let mut source = Source::open(file, &mut store, rejected, notes)?;
        // Thousands of files usually share one list of columns.
        if let Some(last) = sources.last().filter(|last| last.fields == source.fields) {
            source.fields = last.fields.clone();
        }
        sources.push(source);
    }
    Ok(sources)
}

/// A directory's files are Parquet. So is one that starts as Parquet does, and has no other's name.
pub(crate) fn format_of(location: &Input, file: &Listed) -> Result<InputFormat, ReadError> {
    Ok(match location.format() {
        _ if !file.path.is_empty() => InputFormat::Parquet,
        None | Some(InputFormat::Json)
            if file.size >= 4 && location.read_range(0..4)? == b"PAR1" =>
        {
            InputFormat::Parquet
        }
        named => named.unwrap_or(InputFormat::Json),
    })
}

impl Source {
    /// With no columns and no rows.
    pub(super) fn unread(location: Input) -> Self {
        Self {
            name: location.to_string().into(),
            identity: String::new(),
            location,
            format: Format::Parquet { size: 0 },
            fields: Fields::empty(),
            keys: Vec::new(),
            geometries: Vec::new(),
            area_column: None,
            row_groups: Vec::new(),
            conversion: None,
            rejected: AtomicU64::new(0),
        }
    }

    fn open(
        input: &InputFile,
        store: &mut Store,
        rejected: OnRejected<'_>,
        notes: &LateNotes,
    ) -> Result<Self, ReadError> {
        let file = &input.listed;
        let mut source = Self {
            identity: input.identity(),
            format: Format::Parquet { size: file.size },
            keys: file.hive_keys(),
            ..Self::unread(input.input.clone())
        };
        let parsed = match source.location.parsed() {
            Some(parsed) => parsed,
            None => match format_of(&source.location, file)? {
                InputFormat::Parquet => {
                    source.location = source.location.at(source.location.pinned(file));
                    source.describe_parquet(&Footer::read(&source.location, file.size)?, notes)?;
                    return Ok(source);
                }
                other => Parsed::read(&source.location, other, store, rejected)?.into(),
            },
        };
        parsed.notes.all().into_iter().for_each(|note| notes.add(note));
        source.fields = parsed.fields.clone();
        let geometry = parsed.fields.last().map(|field| field.name());
        source
            .geometries
            .extend(geometry.map(|name| GeometryColumn::new(name, &serde_json::Value::Null)));
        source.row_groups = parsed.batches.iter().map(|batch| (batch.rows, batch.bytes)).collect();
        source.format = Format::Parsed(parsed);
        Ok(source)
    }

    pub(super) fn describe(
        &mut self,
        schema: &Schema,
        geometries: Vec<GeometryColumn>,
        notes: &LateNotes,
    ) -> Result<(), ReadError> {
        self.geometries = geometries;
        let covering = self.geometries.first().and_then(|primary| primary.covering.as_ref());
        // The spec's covering is one struct of four. Anything else may be the user's own columns.
        let is_covering = |field: &Field| {
            matches!(field.data_type(), DataType::Struct(sides) if sides.len() <= 6)
                && covering.is_some_and(|paths| {
                    paths.iter().all(|path| path.len() == 2 && path[0] == *field.name())
                })
        };
        let plain_geometry = |field: &Arc<Field>| match self
            .geometries
            .iter()
            .any(|column| column.name == *field.name())
        {
            true => Arc::new(Field::new(field.name(), DataType::Binary, true)),
            false => field.clone(),
        };
        let fields: Fields = schema
            .fields()
            .iter()
            .filter(|field| !is_covering(field))
            .map(plain_geometry)
            .collect();
        self.plan_conversion(&fields, notes)
            .map_err(|reason| ReadError::damaged(&self.name, reason))
    }

    fn describe_parquet(&mut self, footer: &Footer, notes: &LateNotes) -> Result<(), ReadError> {
        self.describe(footer.schema(), footer.geometry_columns(), notes)?;
        // Batches that were saved from memory have `geo` metadata, and a file name that would tell a user nothing.
        if let Some(conversion) = self.conversion.as_ref().filter(|_| footer.json("geo").is_null())
        {
            conversion.note_source();
        }
        let ours = footer.json("geoshard");
        let is_ours = |key: &str| {
            ours["keys"].as_array().is_some_and(|keys| keys.iter().any(|ours| ours == key))
        };
        self.keys.retain(|(key, _)| !is_ours(key) && self.fields.find(key).is_none());
        self.area_column = ours["area"].as_str().map(str::to_owned);
        self.row_groups = row_groups(footer);
        Ok(())
    }

    pub(super) fn json_columns(&self) -> Option<&FeatureColumns> {
        let Format::Parsed(parsed) = &self.format else { return None };
        if let Types::Json(columns) = &parsed.types { Some(columns) } else { None }
    }

    pub(super) fn rows(&self) -> u64 {
        self.row_groups
            .iter()
            .map(|(rows, _)| rows)
            .sum::<u64>()
            .saturating_sub(self.rejected.load(Relaxed))
    }

    pub(super) fn has_column(&self, name: &str) -> bool {
        self.fields.find(name).is_some() || self.keys.iter().any(|(key, _)| key == name)
    }
}

fn row_groups(footer: &Footer) -> Vec<(u64, u64)> {
    let groups = footer.parquet().row_groups().iter();
    groups.map(|group| (group.num_rows() as u64, group.total_byte_size().max(0) as u64)).collect()
}
