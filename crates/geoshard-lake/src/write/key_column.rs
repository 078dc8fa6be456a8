//! The column that a lake is partitioned by, which may lie inside struct columns.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_buffer::NullBuffer;
use arrow_schema::{ArrowError, DataType, Fields};
use geoshard_io::Table;

pub(super) struct KeyColumn {
    /// Its path with dots, spelled as the schema does.
    pub(super) name: String,
    pub(super) data_type: DataType,
    /// Its index among the table's columns, and then among the members of each struct.
    indices: Vec<usize>,
}

impl KeyColumn {
    /// A column whose own name has dots wins over a path. A Feature's properties are columns of the
    /// table, so a path may also start with `properties.`.
    pub(super) fn find(table: &Table, path: &str) -> Result<Self, String> {
        let columns = table.schema().fields();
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
                        "there is no column {path:?}; {name} is {data_type}, which has no members"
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
            return Some(Self { name, data_type, indices: vec![index] });
        }
        splits(path).find_map(|(parent, rest)| {
            let index = position(fields, parent)?;
            let DataType::Struct(members) = fields[index].data_type() else { return None };
            let mut found = Self::among(members, rest)?;
            found.name = format!("{}.{}", fields[index].name(), found.name);
            found.indices.insert(0, index);
            Some(found)
        })
    }

    /// Its index among the table's columns, unless it lies inside a struct.
    pub(super) fn top_level_index(&self) -> Option<usize> {
        (self.indices.len() == 1).then(|| self.indices[0])
    }

    /// Its values as text, and the rows in which it or a struct round it is null.
    pub(super) fn texts(
        &self,
        batch: &RecordBatch,
    ) -> Result<(ArrayRef, Option<NullBuffer>), ArrowError> {
        let (mut column, mut nulls) = (batch.column(self.indices[0]), None);
        for &index in &self.indices[1..] {
            nulls = NullBuffer::union(nulls.as_ref(), column.nulls());
            column = column.as_struct().column(index);
        }
        let texts = arrow_cast::cast(column, &DataType::LargeUtf8)?;
        let nulls = NullBuffer::union(nulls.as_ref(), texts.nulls());
        Ok((texts, nulls))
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
