//! The types that a lake's columns have had. A value that becomes text is spelled afresh, so its row gets another
//! hash. Read in its earlier type, it gives the hash that was stored then.

use std::fmt::Display;

use arrow_schema::{DataType, Fields};

use crate::error::Result;
use crate::manifest::StoredSchema;

/// Of these schemas, oldest first, the ones under which some row has another hash than under the next.
pub(crate) fn distinct<'a>(
    schemas: &'a [StoredSchema],
    current: &Fields,
    lake: &dyn Display,
) -> Result<Vec<(&'a StoredSchema, Fields)>> {
    let mut found: Vec<(_, Fields)> = Vec::new();
    for schema in schemas.iter().rev() {
        let fields = schema.decode(lake)?.declared.fields().clone();
        if !keep_hashes(&fields, found.first().map_or(current, |(_, later)| later)) {
            found.insert(0, (schema, fields));
        }
    }
    Ok(found)
}

fn keep_hashes(earlier: &Fields, later: &Fields) -> bool {
    earlier.iter().all(|field| {
        member(later, field.name()).is_none_or(|now| keeps_hash(field.data_type(), now))
    })
}

fn keeps_hash(earlier: &DataType, later: &DataType) -> bool {
    use DataType::*;
    match (earlier, later) {
        (Dictionary(_, values), _) => keeps_hash(values, later),
        (_, Dictionary(_, values)) => keeps_hash(earlier, values),
        // A column of text takes another type only while it has no values.
        (Null | Utf8 | LargeUtf8 | Utf8View, _) => true,
        (Binary | LargeBinary | BinaryView | FixedSizeBinary(_), _) => !later.is_string(),
        (Struct(earlier), Struct(later)) => keep_hashes(earlier, later),
        _ => match item(earlier).zip(item(later)) {
            Some((earlier, later)) => keeps_hash(earlier, later),
            None => {
                earlier == later
                    || (earlier.is_integer() && later.is_integer())
                    || ((earlier.is_integer() || earlier.is_floating()) && later.is_floating())
            }
        },
    }
}

fn member<'a>(fields: &'a Fields, name: &str) -> Option<&'a DataType> {
    let in_any_case = || fields.iter().find(|own| own.name().to_lowercase() == name.to_lowercase());
    fields.find(name).map(|(_, field)| field).or_else(in_any_case).map(|field| field.data_type())
}

fn item(container: &DataType) -> Option<&DataType> {
    use DataType::*;
    match container {
        List(item) | LargeList(item) | FixedSizeList(item, _) | Map(item, _) => {
            Some(item.data_type())
        }
        ListView(item) | LargeListView(item) => Some(item.data_type()),
        _ => None,
    }
}

/// The types that one column, member or item has had, oldest first.
#[derive(Default)]
pub(super) struct EarlierTypes<'a>(Vec<&'a DataType>);

impl<'a> EarlierTypes<'a> {
    pub(super) fn of_column(schemas: &'a [Fields], name: &str) -> Self {
        Self(schemas.iter().filter_map(|fields| member(fields, name)).collect())
    }

    pub(super) fn of_member(&self, name: &str) -> Self {
        let own = |parent: &&'a DataType| match *parent {
            DataType::Struct(fields) => member(fields, name),
            _ => None,
        };
        Self(self.0.iter().filter_map(own).collect())
    }

    pub(super) fn of_items(&self) -> Self {
        Self(self.0.iter().copied().filter_map(item).collect())
    }

    /// The oldest in which a value has another hash than in `current`, and those after it.
    pub(super) fn split_oldest(&self, current: &DataType) -> Option<(&'a DataType, Self)> {
        let at = self.0.iter().position(|earlier| !keeps_hash(earlier, current))?;
        Some((self.0[at], Self(self.0[at + 1..].to_vec())))
    }
}
