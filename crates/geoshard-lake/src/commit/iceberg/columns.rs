//! A lake's columns as Iceberg has them: in its few types, and each with an id that is never used again.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow_schema::DataType::{self, *};
use arrow_schema::{Field as ArrowField, Schema, TimeUnit};
use geoshard_io::iceberg::{Field, Type};
use geoshard_io::{GeometryColumn, Table, TableSchema, sql_type};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use serde::{Deserialize, Serialize};

use crate::LakeError;
use crate::error::Result;
use crate::write::SIDES;

const RESERVED: [&str; 7] = [
    "_deleted",
    "_file",
    "_last_updated_sequence_number",
    "_partition",
    "_pos",
    "_row_id",
    "_spec_id",
];

const UUID: &str = "arrow.uuid";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct NumberedColumns {
    pub(crate) fields: Vec<Field>,
    pub(crate) last_id: i32,
}

/// The narrowest that holds every value. Nanoseconds are the exception, and fail where a value has any.
fn primitive_for(field: &ArrowField) -> Option<String> {
    let decimal = |precision: u8, scale: i8| {
        (precision <= 38 && (0..=precision as i8).contains(&scale))
            .then(|| format!("decimal({}, {scale})", precision.max(2)))
    };
    let name = match *field.data_type() {
        Boolean => "boolean",
        Int8 | Int16 | Int32 | UInt8 | UInt16 => "int",
        Int64 | UInt32 => "long",
        UInt64 => return decimal(20, 0),
        Float16 | Float32 => "float",
        Float64 => "double",
        Decimal32(precision, scale)
        | Decimal64(precision, scale)
        | Decimal128(precision, scale)
        | Decimal256(precision, scale) => {
            return decimal(precision, scale);
        }
        Date32 | Date64 => "date",
        Time32(_) | Time64(_) => "time",
        Timestamp(_, None) => "timestamp",
        Timestamp(_, Some(_)) => "timestamptz",
        Null | Utf8 | LargeUtf8 => "string",
        Binary | LargeBinary => "binary",
        FixedSizeBinary(16) if field.extension_type_name() == Some(UUID) => "uuid",
        FixedSizeBinary(size) => return Some(format!("fixed[{size}]")),
        _ => return None,
    };
    Some(name.to_owned())
}

/// The type that a primitive is read as.
pub(super) fn data_type_of(name: &str) -> Option<DataType> {
    let (name, arguments) =
        name.trim_end_matches([')', ']']).split_once(['(', '[']).unwrap_or((name, ""));
    Some(match name {
        "boolean" => Boolean,
        "int" => Int32,
        "long" => Int64,
        "float" => Float32,
        "double" => Float64,
        "decimal" => {
            let (precision, scale) = arguments.split_once(',')?;
            Decimal128(precision.trim().parse().ok()?, scale.trim().parse().ok()?)
        }
        "date" => Date32,
        "time" => Time64(TimeUnit::Microsecond),
        "timestamp" => Timestamp(TimeUnit::Microsecond, None),
        "timestamptz" => Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        "string" => Utf8,
        "binary" | "geometry" | "geography" => Binary,
        "uuid" => FixedSizeBinary(16),
        "fixed" => FixedSizeBinary(arguments.trim().parse().ok()?),
        _ => return None,
    })
}

fn to_arrow(field: &Field) -> Result<ArrowField> {
    let mut children = field.children().iter().map(to_arrow).collect::<Result<Vec<_>>>()?;
    let data_type = match &field.kind {
        Type::Struct { .. } => Struct(children.into()),
        Type::List { .. } => List(children.remove(0).into()),
        Type::Map { .. } => {
            children[0].set_nullable(false);
            Map(ArrowField::new_struct("key_value", children, false).into(), false)
        }
        Type::Primitive(name) => data_type_of(name).ok_or_else(|| {
            LakeError::Refused(format!(
                "column {:?} has Iceberg's type {name}, which geoshard does not write",
                field.name
            ))
        })?,
    };
    let extension =
        (field.primitive() == "uuid").then(|| ("ARROW:extension:name".to_owned(), UUID.to_owned()));
    Ok(ArrowField::new(&field.name, data_type, true).with_metadata(HashMap::from_iter(extension)))
}

fn children_of(field: &ArrowField) -> Vec<&ArrowField> {
    match field.data_type() {
        Struct(members) => members.iter().map(|member| &**member).collect(),
        List(item) | LargeList(item) | FixedSizeList(item, _) => vec![item],
        Map(entries, _) => children_of(entries),
        _ => Vec::new(),
    }
}

/// Whether files of the old type can be read as the new. A struct's members each answer for themselves.
fn is_promoted(old: &Field, new: &Field) -> bool {
    match (&old.kind, &new.kind) {
        (Type::Struct { .. }, Type::Struct { .. }) => true,
        (Type::List { .. }, Type::List { .. }) | (Type::Map { .. }, Type::Map { .. }) => {
            old.children().iter().zip(&new.children()).all(|(old, new)| is_promoted(old, new))
        }
        (Type::Primitive(old), Type::Primitive(new)) => {
            match (data_type_of(old), data_type_of(new)) {
                (Some(Int32), Some(Int64)) | (Some(Float32), Some(Float64)) => true,
                (Some(Decimal128(fewer, scale)), Some(Decimal128(more, same))) => {
                    fewer <= more && scale == same
                }
                (own, other) => {
                    own == other && old.split(['(', '[']).next() == new.split(['(', '[']).next()
                }
            }
        }
        _ => false,
    }
}

/// With no ids yet.
fn unnumbered(field: &ArrowField) -> Result<Field> {
    let mut children =
        children_of(field).into_iter().map(unnumbered).collect::<Result<Vec<_>>>()?;
    let mut next = || Box::new(children.remove(0).kind);
    let kind = match field.data_type() {
        Struct(_) => Type::Struct { fields: children },
        List(_) | LargeList(_) | FixedSizeList(..) => Type::List { element_id: 0, element: next(), element_required: false },
        Map(..) => Type::Map { key_id: 0, key: next(), value_id: 0, value: next(), value_required: false },
        other => Type::Primitive(primitive_for(field).ok_or_else(|| {
            let (name, kind) = (field.name(), sql_type(other));
            LakeError::Refused(format!("column {name:?} is {kind}, and Iceberg has no such type: choose another with `type=`"))
        })?),
    };
    Ok(Field::optional(0, field.name(), kind))
}

fn native_type(column: &GeometryColumn) -> Result<Type> {
    if let Some(crs) = column.foreign_crs() {
        return Err(LakeError::Refused(format!(
            "column {:?} is in {crs}, which needs `iceberg_version=2`",
            column.name
        )));
    }
    Ok(Type::Primitive(match column.edges_name() {
        "planar" => "geometry".to_owned(),
        "spherical" => "geography".to_owned(),
        algorithm => format!("geography(OGC:CRS84, {algorithm})"),
    }))
}

/// Engines know a member by its path with dots, in any case. One schema with a clash makes a table unreadable for good.
fn name_fault(fields: &[Field]) -> Option<String> {
    if let Some(field) =
        fields.iter().find(|own| RESERVED.contains(&own.name.to_lowercase().as_str()))
    {
        return Some(format!("Iceberg keeps the name {:?} for a column of its own", field.name));
    }
    let (mut waiting, mut seen) =
        (Vec::from_iter(fields.iter().map(|own| (own.name.clone(), own.clone()))), HashSet::new());
    while let Some((path, field)) = waiting.pop() {
        if !seen.insert(path.to_lowercase()) {
            return Some(format!(
                "Iceberg's readers cannot tell {path:?} from another column or member of that name"
            ));
        }
        // The members of a list's structs also go by their names without `element`.
        let is_list = matches!(field.kind, Type::List { .. });
        let short =
            field.children().into_iter().filter(|_| is_list).flat_map(|element| element.children());
        waiting.extend(
            field
                .children()
                .into_iter()
                .chain(short)
                .map(|own| (format!("{path}.{}", own.name), own)),
        );
    }
    None
}

/// Why an Iceberg table cannot have these columns. `lake` are those that it has, if it exists.
pub(crate) fn fault_in_iceberg(schema: &TableSchema, lake: Option<&TableSchema>) -> Option<String> {
    let fields = schema.declared.fields();
    let is_new = |name: &&str| lake.is_some_and(|lake| lake.declared.index_of(name).is_err());
    let mut new = fields.iter().map(|field| field.name().as_str()).filter(is_new);
    if let Some(name) =
        new.find(|name| name.rsplit_once("bbox.").is_some_and(|(_, side)| SIDES.contains(&side)))
    {
        return Some(format!(
            "Iceberg's readers cannot tell {name:?} from a member of the covering"
        ));
    }
    let fields = fields.iter().map(|field| unnumbered(field)).collect::<Result<Vec<_>>>();
    fields.map_or_else(|error| Some(error.to_string()), |fields| name_fault(&fields))
}

/// The same rows, in the types that an Iceberg table gives back.
pub(crate) fn storable(table: &Table) -> Result<Table> {
    if let Some(own) =
        table.chosen_types().find(|own| own.to_string().trim_end_matches("[]").ends_with("_NS"))
    {
        return Err(LakeError::Option(format!(
            "Iceberg's times have microseconds, so `type={own}` cannot be kept: leave out the _NS to cut them, or choose VARCHAR"
        )));
    }
    table.retyped(|field| to_arrow(&unnumbered(field)?))
}

impl NumberedColumns {
    /// Becomes `schema` and its covering. A column keeps its id if older files can still be read under it.
    pub(crate) fn follow(
        &mut self,
        schema: &TableSchema,
        covering: &ArrowField,
        is_native: bool,
    ) -> Result<()> {
        let mut wanted = schema
            .declared
            .fields()
            .iter()
            .map(|field| unnumbered(field))
            .collect::<Result<Vec<_>>>()?;
        for field in wanted.iter_mut().filter(|_| is_native) {
            if let Some(column) = schema.geometries.iter().find(|column| column.name == field.name)
            {
                field.kind = native_type(column)?;
            }
        }
        let old = std::mem::take(&mut self.fields);
        let place = old.iter().position(|own| own.name == *covering.name()).unwrap_or(usize::MAX);
        wanted.insert(place.min(wanted.len()), unnumbered(covering)?);
        if let Some(fault) = name_fault(&wanted) {
            return Err(LakeError::Refused(format!("{fault}: rename it in the input")));
        }
        self.fields = wanted.iter().map(|field| self.numbered(field, &old)).collect();
        Ok(())
    }

    fn numbered(&mut self, new: &Field, siblings: &[Field]) -> Field {
        let old = siblings.iter().find(|old| old.name == new.name && is_promoted(old, new));
        let mut field = old.cloned().unwrap_or_else(|| {
            self.last_id += 1;
            Field { id: self.last_id, ..new.clone() }
        });
        let earlier = old.map(Field::children).unwrap_or_default();
        let mut children = new.children().into_iter().map(|child| self.numbered(&child, &earlier));
        let mut next = || {
            children
                .next()
                .map(|own| (own.id, Box::new(own.kind), own.required))
                .expect("its type has it")
        };
        field.kind = match &new.kind {
            Type::Struct { .. } => Type::Struct { fields: children.collect() },
            Type::List { .. } => {
                let (element_id, element, element_required) = next();
                Type::List { element_id, element, element_required }
            }
            Type::Map { .. } => {
                let ((key_id, key, _), (value_id, value, value_required)) = (next(), next());
                Type::Map { key_id, key, value_id, value, value_required }
            }
            // A catalog may spell the same type otherwise.
            Type::Primitive(name) if data_type_of(name) == data_type_of(field.primitive()) => {
                field.kind
            }
            wider => wider.clone(),
        };
        field
    }

    /// Whether files that were written under `earlier` need no change.
    pub(crate) fn reads(&self, earlier: &Self) -> bool {
        let own = Field::index(&self.fields);
        Field::index(&earlier.fields).keys().all(|id| own.contains_key(id))
    }

    /// Whether a column or a member has another id than one of its name had.
    pub(crate) fn renumbers(&self, earlier: &[Field]) -> bool {
        renumbers(&self.fields, earlier)
    }

    /// The columns but the covering, with what `known` says of them beside their types.
    pub(super) fn to_schema(&self, known: TableSchema, covering: &str) -> Result<TableSchema> {
        let fields = self.fields.iter().filter(|field| field.name != covering).map(to_arrow);
        let declared = Schema::new_with_metadata(
            fields.collect::<Result<Vec<_>>>()?,
            known.declared.metadata().clone(),
        );
        let geometries = known
            .geometries
            .into_iter()
            .filter(|column| declared.index_of(&column.name).is_ok())
            .collect();
        Ok(TableSchema { declared: Arc::new(declared), geometries })
    }

    /// The column or the member at a path.
    pub(super) fn at(&self, path: &[impl AsRef<str>]) -> Option<Field> {
        let whole = Field::optional(0, "", Type::Struct { fields: self.fields.clone() });
        path.iter().try_fold(whole, |parent, name| {
            parent.children().into_iter().find(|own| own.name == name.as_ref())
        })
    }

    /// The schema of a file, with the ids that Parquet stores.
    pub(crate) fn identify(&self, schema: &Schema) -> Schema {
        Schema::new(Vec::from_iter(
            schema.fields().iter().map(|field| with_id(field, &self.fields)),
        ))
    }
}

fn renumbers(fields: &[Field], earlier: &[Field]) -> bool {
    let pairs = fields
        .iter()
        .filter_map(|new| Some((new, earlier.iter().find(|old| old.name == new.name)?)));
    pairs
        .into_iter()
        .any(|(new, old)| new.id != old.id || renumbers(&new.children(), &old.children()))
}

fn with_id(field: &ArrowField, siblings: &[Field]) -> ArrowField {
    let Some(own) = siblings.iter().find(|own| own.name == *field.name()) else {
        return field.clone();
    };
    let children = own.children();
    let mut children =
        Vec::from_iter(children_of(field).into_iter().map(|child| with_id(child, &children)));
    let mut field = field.clone().with_data_type(match field.data_type() {
        Struct(_) => Struct(children.into()),
        List(_) => List(children.remove(0).into()),
        Map(entries, _) => {
            Map(ArrowField::new_struct(entries.name(), children, false).into(), false)
        }
        other => other.clone(),
    });
    field.metadata_mut().insert(PARQUET_FIELD_ID_META_KEY.to_owned(), own.id.to_string());
    field
}
