//! The files behind a table, and what each holds.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow_schema::{DataType, Field, Fields, Schema};
use geoshard_core::Rejection;

use super::columns::Targets;
use super::conversion::Conversion;
use super::files::InputFile;
use super::pandas::Pandas;
use super::parsed::{Parsed, Types};
use super::store::Store;
use super::{Purpose, keys, memory};
use crate::schema::{Column, Marks, Origin};
use crate::{
    ColumnType, Footer, GeometryColumn, Input, InputFormat, LateNotes, ReadError, Rejected,
};

pub(super) struct Source {
    pub(super) name: Arc<str>,
    pub(super) location: Input,
    pub(super) identity: String,
    pub(super) format: Format,
    /// The columns that the table takes from the file itself.
    pub(super) fields: Fields,
    /// The same, with what is known of their values.
    pub(super) stored: Arc<[Column]>,
    /// The columns that the file does not hold.
    pub(super) added: Vec<(Column, Added)>,
    /// The names of the columns that a table may leave out.
    pub(super) optional: Vec<(String, Optional)>,
    pub(super) pandas: Option<Pandas>,
    pub(super) geometries: Vec<GeometryColumn>,
    pub(super) area_column: Option<String>,
    /// The rows and the bytes before compression of each row group, or of each parsed batch.
    pub(super) row_groups: Vec<(u64, u64)>,
    pub(super) conversion: Option<Conversion>,
    /// How many of its rows the conversion leaves out.
    pub(super) rejected: AtomicU64,
}

pub(super) enum Added {
    /// From the name of one of the file's directories.
    Key(Option<String>),
    /// A RangeIndex of pandas.
    Range { start: i64, step: i64 },
}

/// When a table takes a column that is not quite data.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Optional {
    /// A lake's covering or key. It is taken only under a lake that has such a column as data.
    Layout,
    /// It is taken, unless that would add a column to a lake.
    Derived,
    /// The numbers of the rows. They are taken only where other rows have labels under that name.
    Positions,
}

pub(super) enum Format {
    Parquet { size: u64, footer: Option<Footer> },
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
    purpose: Purpose,
    rejected: OnRejected<'_>,
    notes: &LateNotes,
) -> Result<Vec<Source>, ReadError> {
    let (mut sources, mut store) = (Vec::<Source>::new(), Store::default());
    for file in files {
        let mut source = Source::open(file, purpose, &mut store, rejected, notes)?;
        // Thousands of files usually share one list of columns.
        if let Some(last) = sources.last().filter(|last| last.stored == source.stored) {
            (source.fields, source.stored) = (last.fields.clone(), last.stored.clone());
        }
        sources.push(source);
    }
    Ok(sources)
}

impl Source {
    /// With no columns and no rows.
    pub(super) fn unread(location: Input) -> Self {
        Self {
            name: location.to_string().into(),
            identity: String::new(),
            location,
            format: Format::Parquet { size: 0, footer: None },
            fields: Fields::empty(),
            stored: Arc::default(),
            added: Vec::new(),
            optional: Vec::new(),
            pandas: None,
            geometries: Vec::new(),
            area_column: None,
            row_groups: Vec::new(),
            conversion: None,
            rejected: AtomicU64::new(0),
        }
    }

    fn open(
        input: &InputFile,
        purpose: Purpose,
        store: &mut Store,
        rejected: OnRejected<'_>,
        notes: &LateNotes,
    ) -> Result<Self, ReadError> {
        let file = &input.listed;
        let key = |(name, value): (String, Option<String>)| {
            (keys::column(&name, value.as_deref(), purpose), Added::Key(value))
        };
        let mut source = Self {
            identity: input.identity(),
            format: Format::Parquet { size: file.size, footer: input.footer.clone() },
            added: file.hive_keys().into_iter().map(key).collect(),
            ..Self::unread(input.input.clone())
        };
        let parsed = match source.location.parsed() {
            Some(parsed) => parsed,
            None => match input.format()? {
                InputFormat::Parquet => {
                    source.location = source.location.at(source.location.pinned(file));
                    let footer = input
                        .footer
                        .clone()
                        .map_or_else(|| Footer::read(&source.location, file.size), Ok)?;
                    source.describe_parquet(&footer, purpose, notes)?;
                    return Ok(source);
                }
                other => Parsed::read(&source.location, other, store, rejected)?.into(),
            },
        };
        notes.append(&parsed.notes);
        (source.fields, source.stored) = (parsed.fields.clone(), parsed.columns.clone());
        let geometry = parsed.fields.last().map(|field| field.name());
        source
            .geometries
            .extend(geometry.map(|name| GeometryColumn::new(name, &serde_json::Value::Null)));
        source.row_groups = parsed.batches.iter().map(|batch| (batch.rows, batch.bytes)).collect();
        source.format = Format::Parsed(parsed);
        match purpose {
            Purpose::Table => source.leave_out_layout(notes)?,
            Purpose::Records => {
                source.stored = source.stored.iter().map(Column::in_record).collect()
            }
        }
        Ok(source)
    }

    fn leave_out_layout(&mut self, notes: &LateNotes) -> Result<(), ReadError> {
        let names = self.find_layout_columns()?;
        if !names.is_empty() {
            let (file, names) = (&self.name, names.join(", "));
            let note = format!(
                "In {file}, columns that only repeat a lake's layout are not kept as data: {names}."
            );
            notes.add_first_on(names, note);
        }
        Ok(())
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
            .filter(|field| {
                !is_covering(field) && !field.name().starts_with(crate::iceberg::HIDDEN)
            })
            .map(plain_geometry)
            .collect();
        self.plan_conversion(&fields, notes)
            .and_then(|()| self.geometries.iter().try_for_each(GeometryColumn::check_edges))
            .map_err(|reason| ReadError::damaged(&self.name, reason))?;
        self.stored = Marks::default().columns(&self.fields, Origin::Declared).into();
        Ok(())
    }

    fn describe_parquet(
        &mut self,
        footer: &Footer,
        purpose: Purpose,
        notes: &LateNotes,
    ) -> Result<(), ReadError> {
        self.describe(footer.schema(), footer.geometry_columns(), notes)?;
        // Batches that were saved from memory have `geo` metadata, and a file name that would tell a user nothing.
        if let Some(conversion) = self.conversion.as_ref().filter(|_| footer.json("geo").is_null())
        {
            conversion.note_source();
        }
        let ours = footer.json("geoshard");
        let layout = footer.layout_keys();
        let is_ours = |key: &str| layout.iter().any(|own| own == key);
        self.added
            .retain(|(key, _)| !is_ours(key.name()) && self.fields.find(key.name()).is_none());
        self.area_column = ours["area"].as_str().map(str::to_owned);
        self.optional.extend(self.area_column.clone().map(|name| (name, Optional::Derived)));
        self.row_groups = row_groups(footer);

        self.check_first_values()?;

        let saved = footer.json(memory::SAVED);
        if purpose == Purpose::Records {
            let unnamed = saved["unnamed_index"].as_array().into_iter().flatten();
            let unnamed =
                unnamed.filter_map(|name| Some((name.as_str()?.to_owned(), Optional::Layout)));
            self.optional.extend(unnamed);
            self.forgo_measuring();
            return Ok(());
        }
        // Other tools copy a footer's entries to rows that they have changed.
        let writer = footer.parquet().file_metadata().created_by().unwrap_or_default();
        let is_written_here = writer.starts_with("geoshard");
        self.stored = match is_written_here {
            true => {
                Marks::in_footer(&ours["columns"]).columns(&self.fields, Origin::Written).into()
            }
            false => self.stored.iter().map(|column| with_int96(column, footer)).collect(),
        };
        let pandas = footer.schema().metadata().get(Pandas::KEY);
        if let Some(pandas) = pandas.and_then(|text| serde_json::from_str(text).ok()) {
            self.read_pandas(&pandas);
        }
        // The parts of a distributed write must all have the columns that were settled without their values.
        match is_written_here || (saved.is_object() && saved["is_whole"] != true) {
            true => Ok(()),
            false => self.leave_out_layout(notes),
        }
    }

    /// For columns whose values are never measured. Their integers are taken to fit a double, as a lake's own are.
    pub(super) fn forgo_measuring(&mut self) {
        self.stored = Marks::default().columns(&self.fields, Origin::Written).into();
    }

    pub(super) fn note_on_mixed_types(&self) -> Option<String> {
        let Format::Parsed(parsed) = &self.format else { return None };
        let Types::Json(columns) = &parsed.types else { return None };
        let names = Vec::from_iter(columns.mixed().map(|name| format!("{name:?}"))).join(", ");
        let file = &self.name;
        (!names.is_empty())
            .then(|| format!("In {file}, values of several types become text: {names}."))
    }

    pub(super) fn position_fault(&self) -> Option<&Rejection> {
        let Format::Parsed(parsed) = &self.format else { return None };
        let Types::Json(columns) = &parsed.types else { return None };
        columns.position_fault()
    }

    pub(super) fn declared_types(&self) -> &[ColumnType] {
        if let Format::Parsed(parsed) = &self.format { &parsed.declared_types } else { &[] }
    }

    pub(super) fn chosen_types(&self) -> &[ColumnType] {
        match &self.format {
            Format::Parsed(parsed) => &parsed.chosen_types,
            Format::Parquet { .. } => &self.location.options().types,
        }
    }

    /// Those that its file holds, and then the others.
    pub(super) fn columns(&self) -> impl Iterator<Item = &Column> {
        self.stored.iter().chain(self.added.iter().map(|(column, _)| column))
    }

    pub(super) fn column(&self, index: usize) -> &Column {
        self.stored.get(index).unwrap_or_else(|| &self.added[index - self.stored.len()].0)
    }

    /// The name of the table's column that its own of this name goes to.
    pub(super) fn target_of<'a>(&self, name: &str, targets: &'a Targets) -> Option<&'a Arc<str>> {
        targets.get(self.columns().position(|column| column.name() == name)?)?.as_ref()
    }

    pub(super) fn rows(&self) -> u64 {
        self.row_groups
            .iter()
            .map(|(rows, _)| rows)
            .sum::<u64>()
            .saturating_sub(self.rejected.load(Relaxed))
    }

    pub(super) fn has_column(&self, name: &str) -> bool {
        self.columns().any(|column| column.name() == name)
    }
}

/// The column, with each of its leaves marked that the file stores as INT96.
fn with_int96(column: &Column, footer: &Footer) -> Column {
    let leaves = footer.parquet().file_metadata().schema_descr().columns().iter();
    let mut leaves = leaves.filter(|leaf| leaf.path().parts()[0] == column.name());
    let mut column = column.clone();
    column.for_each_leaf(&mut |leaf| {
        let stored = leaves.next().map(|stored| stored.physical_type());
        leaf.is_int96 = stored == Some(parquet::basic::Type::INT96)
            && matches!(leaf.data_type(), DataType::Timestamp(_, None));
    });
    column
}

fn row_groups(footer: &Footer) -> Vec<(u64, u64)> {
    let groups = footer.parquet().row_groups().iter();
    groups.map(|group| (group.num_rows() as u64, group.total_byte_size().max(0) as u64)).collect()
}
