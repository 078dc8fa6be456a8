//! Parquet types that Arrow lacks. Field metadata carries them from an input to the files written.
//!
//! The two schemas nest differently but have the same leaves, so marks travel leaf by leaf.

use std::sync::Arc;

use arrow_schema::DataType::*;
use arrow_schema::{FieldRef, Schema, TimeUnit};
use parquet::arrow::ArrowSchemaConverter;
use parquet::basic::{ConvertedType, LogicalType, Type as Physical};
use parquet::errors::Result;
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

const KEY: &str = "geoshard:parquet_type";
const VARIANT: &str = "VARIANT";
const CONVERTED: [ConvertedType; 3] =
    [ConvertedType::BSON, ConvertedType::ENUM, ConvertedType::INTERVAL];

/// The schema with each INTERVAL as its twelve bytes, since the reader would drop its months.
/// `None` if it has none.
pub(crate) fn intervals_as_bytes(stored: &SchemaDescriptor) -> Result<Option<SchemaDescriptor>> {
    let is_interval = |converted| converted == ConvertedType::INTERVAL;
    if !stored.columns().iter().any(|leaf| is_interval(leaf.converted_type())) {
        return Ok(None);
    }
    let mut marks = stored.columns().iter().map(|leaf| Mark {
        converted: is_interval(leaf.converted_type()).then_some(ConvertedType::NONE),
        in_variant: false,
    });
    Ok(Some(SchemaDescriptor::new(retype(&stored.root_schema_ptr(), &mut marks)?.0)))
}

/// `schema` with a mark on each field whose stored type it does not express. `by_arrow` is whether
/// Arrow wrote the file, so that its own types say what was meant.
pub(crate) fn marked(schema: &Schema, stored: &SchemaDescriptor, by_arrow: bool) -> Schema {
    let mut leaves = Vec::new();
    list_leaves(stored.root_schema(), false, &mut leaves);
    let mut leaves = leaves.into_iter();
    let fields = schema.fields().iter().map(|field| mark(field, &mut leaves, by_arrow).0);
    Schema::new_with_metadata(fields.collect::<Vec<_>>(), schema.metadata().clone())
}

/// Each leaf, and whether its parent is a VARIANT.
fn list_leaves<'a>(node: &'a Type, in_variant: bool, leaves: &mut Vec<(&'a Type, bool)>) {
    if node.is_primitive() {
        return leaves.push((node, in_variant));
    }
    let is_variant =
        matches!(node.get_basic_info().logical_type_ref(), Some(LogicalType::Variant(_)));
    node.get_fields().iter().for_each(|child| list_leaves(child, is_variant, leaves));
}

/// Also gives whether the field is a leaf of a VARIANT.
fn mark<'a>(
    field: &FieldRef,
    leaves: &mut impl Iterator<Item = (&'a Type, bool)>,
    by_arrow: bool,
) -> (FieldRef, bool) {
    let (mut own, mut in_variant) = ((**field).clone(), false);
    let mut note = |key: &str, value: &str| {
        own.metadata_mut().insert(key.to_owned(), value.to_owned());
    };
    let mut child = |field| mark(field, leaves, by_arrow);
    let data_type = match field.data_type() {
        List(item) => List(child(item).0),
        LargeList(item) => LargeList(child(item).0),
        ListView(item) => ListView(child(item).0),
        LargeListView(item) => LargeListView(child(item).0),
        FixedSizeList(item, size) => FixedSizeList(child(item).0, *size),
        Map(entries, sorted) => Map(child(entries).0, *sorted),
        Struct(fields) => {
            let (fields, variant): (Vec<_>, Vec<_>) = fields.iter().map(child).unzip();
            if variant.contains(&true) {
                note(KEY, VARIANT);
            }
            Struct(fields.into())
        }
        other => {
            let Some((leaf, parent)) = leaves.next() else { return (field.clone(), false) };
            let info = leaf.get_basic_info();
            in_variant = parent;
            if CONVERTED.contains(&info.converted_type()) && !matches!(other, Interval(_)) {
                note(KEY, &info.converted_type().to_string());
            }
            if matches!(info.logical_type_ref(), Some(LogicalType::Time(time)) if time.is_adjusted_to_u_t_c)
            {
                note("adjusted_to_utc", "");
            }
            // As nanoseconds, Spark's and Hive's years outside 1677 to 2262 would wrap round.
            match leaf.get_physical_type() == Physical::INT96 && !by_arrow {
                true => Timestamp(TimeUnit::Microsecond, None),
                false => other.clone(),
            }
        }
    };
    (Arc::new(own.with_data_type(data_type)), in_variant)
}

#[derive(Default)]
struct Mark {
    converted: Option<ConvertedType>,
    in_variant: bool,
}

/// The Parquet schema that stores columns of a [`Table`](crate::Table) with the types that they had
/// in its inputs, such as VARIANT and ENUM.
///
/// # Errors
/// If Parquet cannot store a column.
pub fn parquet_schema(schema: &Schema) -> Result<SchemaDescriptor> {
    let mut marks = Vec::new();
    schema.fields().iter().for_each(|field| list_marks(field, false, &mut marks));
    let plain = ArrowSchemaConverter::new().convert(schema)?;
    Ok(SchemaDescriptor::new(retype(&plain.root_schema_ptr(), &mut marks.into_iter())?.0))
}

fn list_marks(field: &FieldRef, in_variant: bool, marks: &mut Vec<Mark>) {
    let name = field.metadata().get(KEY).map(String::as_str);
    match field.data_type() {
        List(item) | LargeList(item) | FixedSizeList(item, _) | Map(item, _) => {
            list_marks(item, false, marks);
        }
        Struct(fields) => {
            fields.iter().for_each(|field| list_marks(field, name == Some(VARIANT), marks));
        }
        _ => {
            let converted = CONVERTED.into_iter().find(|kind| Some(&*kind.to_string()) == name);
            marks.push(Mark { converted, in_variant });
        }
    }
}

/// Also gives whether the node is a leaf of a VARIANT.
fn retype(node: &TypePtr, marks: &mut impl Iterator<Item = Mark>) -> Result<(TypePtr, bool)> {
    let info = node.get_basic_info();
    let id = info.has_id().then(|| info.id());
    if let Type::PrimitiveType { physical_type, type_length, .. } = **node {
        let Mark { converted, in_variant } = marks.next().unwrap_or_default();
        let Some(converted) = converted else { return Ok((node.clone(), in_variant)) };
        let logical = match converted {
            ConvertedType::BSON => Some(LogicalType::Bson),
            ConvertedType::ENUM => Some(LogicalType::Enum),
            _ => None,
        };
        let leaf = Type::primitive_type_builder(node.name(), physical_type)
            .with_repetition(info.repetition())
            .with_length(type_length)
            .with_converted_type(converted)
            .with_logical_type(logical);
        return Ok((leaf.with_id(id).build()?.into(), in_variant));
    }
    let children = node.get_fields().iter().map(|child| retype(child, marks));
    let (fields, variant): (Vec<_>, Vec<_>) = children.collect::<Result<_>>()?;
    let logical = variant.contains(&true).then(|| LogicalType::variant(Some(1)));
    let mut group = Type::group_type_builder(node.name())
        .with_converted_type(info.converted_type())
        .with_logical_type(logical.or_else(|| info.logical_type_ref().cloned()))
        .with_fields(fields);
    if info.has_repetition() {
        group = group.with_repetition(info.repetition());
    }
    Ok((group.with_id(id).build()?.into(), false))
}
