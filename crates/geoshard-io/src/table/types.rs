//! Arrow types that differ in form but hold the same values.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, make_array};
use arrow_schema::DataType::{self, *};
use arrow_schema::{ArrowError, FieldRef, Schema, SchemaRef};

/// Dictionaries and views share buffers between rows, so a few rows can hold on to a whole page.
pub(super) fn plain_schema(schema: &Schema) -> SchemaRef {
    Arc::new(Schema::new(schema.fields().iter().map(plain_field).collect::<Vec<_>>()))
}

fn plain_field(field: &FieldRef) -> FieldRef {
    Arc::new((**field).clone().with_data_type(plain(field.data_type())))
}

fn plain(data_type: &DataType) -> DataType {
    match data_type {
        Dictionary(_, values) => plain(values),
        RunEndEncoded(_, values) => plain(values.data_type()),
        Utf8View => LargeUtf8,
        BinaryView => LargeBinary,
        List(item) | ListView(item) => List(plain_field(item)),
        LargeList(item) | LargeListView(item) => LargeList(plain_field(item)),
        FixedSizeList(item, size) => FixedSizeList(plain_field(item), *size),
        Map(entries, sorted) => Map(plain_field(entries), *sorted),
        Struct(fields) => Struct(fields.iter().map(plain_field).collect()),
        other => other.clone(),
    }
}

/// A type that holds the values of both, if they are of one kind.
pub(super) fn wider(a: &DataType, b: &DataType) -> Option<DataType> {
    if a == b {
        return Some(a.clone());
    }
    let field = |a: &FieldRef, b: &FieldRef| {
        let both = (**a).clone().with_data_type(wider(a.data_type(), b.data_type())?);
        Some(Arc::new(both.with_nullable(a.is_nullable() || b.is_nullable())))
    };
    Some(match (plain(a), plain(b)) {
        (Null, other) | (other, Null) => other,
        (a, b) if a == b => a,
        (Utf8 | LargeUtf8, Utf8 | LargeUtf8) => LargeUtf8,
        (Binary | LargeBinary, Binary | LargeBinary) => LargeBinary,
        (a, b) if a.is_integer() && b.is_integer() => Int64,
        (a, b) if (a.is_integer() || a.is_floating()) && (b.is_integer() || b.is_floating()) => {
            Float64
        }
        (List(a) | LargeList(a), List(b) | LargeList(b)) => List(field(&a, &b)?),
        (Map(a, sorted), Map(b, _)) => Map(field(&a, &b)?, sorted),
        (Struct(a), Struct(b)) if a.len() == b.len() => {
            Struct(a.iter().map(|own| field(own, b.find(own.name())?.1)).collect::<Option<_>>()?)
        }
        _ => return None,
    })
}

/// A cast from integers to floats rounds the large ones without a word.
pub(super) fn check_integers_kept(given: &dyn Array, cast: &dyn Array) -> Result<(), ArrowError> {
    match (given.data_type(), cast.data_type()) {
        (from, to) if from == to => Ok(()),
        (from, to) if from.is_integer() && to.is_floating() => {
            match arrow_cast::cast(cast, from)?.to_data() == given.to_data() {
                true => Ok(()),
                false => Err(ArrowError::CastError(format!("{to} would round a large integer"))),
            }
        }
        (Struct(_), Struct(_)) => {
            let (given, cast) = (given.as_struct(), cast.as_struct());
            given.fields().iter().zip(given.columns()).try_for_each(|(field, given)| {
                let cast = cast.column_by_name(field.name());
                cast.map_or(Ok(()), |cast| check_integers_kept(given, cast))
            })
        }
        _ => match (given.to_data().child_data(), cast.to_data().child_data()) {
            ([given], [cast]) if given.len() == cast.len() => {
                check_integers_kept(&make_array(given.clone()), &make_array(cast.clone()))
            }
            _ => Ok(()),
        },
    }
}
