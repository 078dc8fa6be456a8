//! A column that a user names, which may lie inside struct columns.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_buffer::NullBuffer;
use arrow_schema::{DataType, Fields};
use geoshard_io::sql_type;

#[derive(Clone)]
pub(crate) struct Column {
    /// Its path with dots, spelled as the schema does.
    pub(crate) name: String,
    pub(crate) data_type: DataType,
    /// The name of the table's column, and then that of the member of each struct.
    pub(crate) path: Vec<String>,
}

impl Column {
    /// A column whose own name has dots wins over a path. A Feature's properties are columns of the
    /// table, so a path may also start with `properties.`.
    pub(crate) fn find(columns: &Fields, path: &str) -> Result<Self, String> {
        let find = |path: &str| {
            Self::among(columns, path)
                .or_else(|| Self::among(columns, path.strip_prefix("properties.")?))
        };
        find(path).ok_or_else(|| {
            // The deepest struct on the way says what could have been meant.
            match splits(path).find_map(|(parent, _)| find(parent)) {
                Some(Self { name, data_type: DataType::Struct(members), .. }) => {
                    format!(
                        "there is no column {path:?}; the members of {name} are {}",
                        names(&members)
                    )
                }
                Some(Self { name, data_type, .. }) => {
                    format!(
                        "there is no column {path:?}; {name} is {}, which has no members",
                        sql_type(&data_type)
                    )
                }
                None => format!("there is no column {path:?}; the columns are {}", names(columns)),
            }
        })
    }

    fn among(fields: &Fields, path: &str) -> Option<Self> {
        if let Some(index) = position(fields, path) {
            let (name, data_type) =
                (fields[index].name().clone(), fields[index].data_type().clone());
            return Some(Self { path: vec![name.clone()], name, data_type });
        }
        splits(path).find_map(|(parent, rest)| {
            let index = position(fields, parent)?;
            let DataType::Struct(members) = fields[index].data_type() else { return None };
            let mut found = Self::among(members, rest)?;
            found.name = format!("{}.{}", fields[index].name(), found.name);
            found.path.insert(0, fields[index].name().clone());
            Some(found)
        })
    }

    /// Its values, and the rows in which it or a struct round it is null.
    pub(crate) fn values<'a>(&self, batch: &'a RecordBatch) -> (&'a ArrayRef, Option<NullBuffer>) {
        let (mut column, mut nulls) = (&batch[&*self.path[0]], None);
        for member in &self.path[1..] {
            nulls = NullBuffer::union(nulls.as_ref(), column.nulls());
            column = &column.as_struct()[&**member];
        }
        (column, NullBuffer::union(nulls.as_ref(), column.logical_nulls().as_ref()))
    }
}

/// The two sides of each dot, from the last dot to the first.
fn splits(path: &str) -> impl Iterator<Item = (&str, &str)> {
    path.rmatch_indices('.').map(|(dot, _)| (&path[..dot], &path[dot + 1..]))
}

/// The field with this name, or the only one that has it in another case.
fn position(fields: &Fields, name: &str) -> Option<usize> {
    let mut alike =
        (0..fields.len()).filter(|&index| fields[index].name().eq_ignore_ascii_case(name));
    fields
        .find(name)
        .map(|(index, _)| index)
        .or_else(|| alike.next().filter(|_| alike.next().is_none()))
}

fn names(fields: &Fields) -> String {
    Vec::from_iter(fields.iter().map(|field| field.name().as_str())).join(", ")
}
