//! What a later append must know of columns, and their types cannot say. It is a stored format.
//!
//! It is one entry for the whole table and none in the fields, so that the files of a lake can differ in it
//! and still have equal types.

use std::collections::BTreeMap;

use arrow_schema::{DataType, Schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::column::{Column, Content, Origin, Role};
use crate::spelling::Digits;

const KEY: &str = "geoshard:columns";

/// By each column's path.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Marks(BTreeMap<String, Mark>);

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Mark {
    #[serde(skip_serializing_if = "is_default")]
    content: Content,
    #[serde(skip_serializing_if = "is_default")]
    role: Role,
    #[serde(skip_serializing_if = "is_default")]
    digits: Option<Digits>,
    #[serde(skip_serializing_if = "is_default")]
    is_respelled: bool,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

fn step(name: &str) -> String {
    name.replace('\\', r"\\").replace('.', r"\.")
}

/// Writers name a list's items as they like, so only a struct's children go by their names.
fn path_of_child(path: &str, parent: &Column, at: usize) -> String {
    match parent.data_type() {
        DataType::Struct(_) => format!("{path}.{}", step(parent.children[at].name())),
        _ => format!("{path}.{at}"),
    }
}

impl Marks {
    pub(crate) fn of(columns: &[Column]) -> Self {
        let mut marks = Self::default();
        columns.iter().for_each(|column| marks.add(step(column.name()), column));
        marks
    }

    fn add(&mut self, path: String, column: &Column) {
        for (at, child) in column.children.iter().enumerate() {
            self.add(path_of_child(&path, column, at), child);
        }
        // Of all properties, only an `id` is likely to meet a Feature's own member later.
        let is_id = column.name().trim_start_matches("feature_").eq_ignore_ascii_case("id");
        let role = Some(column.role.clone()).filter(|role| *role != Role::Property || is_id);
        let mark = Mark {
            content: column.content,
            role: role.unwrap_or_default(),
            digits: column.spelled,
            is_respelled: column.is_respelled,
        };
        if !is_default(&mark) {
            self.0.insert(path, mark);
        }
    }

    pub(crate) fn in_schema(schema: &Schema) -> Self {
        let text = schema.metadata().get(KEY);
        text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    pub(crate) fn in_footer(json: &Value) -> Self {
        Self::deserialize(json).unwrap_or_default()
    }

    /// The entry of a schema's metadata, if there is any mark.
    pub(crate) fn for_schema(&self) -> Option<(String, String)> {
        (!self.0.is_empty()).then(|| (KEY.to_owned(), serde_json::json!(self).to_string()))
    }

    /// Without digits, which the file's values show.
    pub(crate) fn for_footer(mut self) -> Option<Value> {
        self.0.retain(|_, mark| {
            (mark.digits, mark.is_respelled) = (None, false);
            !is_default(mark)
        });
        (!self.0.is_empty()).then(|| serde_json::json!(self))
    }

    /// Fields as columns with these marks.
    pub(crate) fn columns(&self, fields: &arrow_schema::Fields, origin: Origin) -> Vec<Column> {
        let mut columns = Vec::from_iter(fields.iter().map(|field| Column::new(field, origin)));
        if !self.0.is_empty() {
            columns.iter_mut().for_each(|column| self.apply(&step(column.name()), column));
        }
        columns
    }

    fn apply(&self, path: &str, column: &mut Column) {
        if let Some(Mark { content, role, digits, is_respelled }) = self.0.get(path) {
            column.is_respelled = *is_respelled;
            (column.content, column.role, column.spelled) = (*content, role.clone(), *digits);
        }
        for at in 0..column.children.len() {
            self.apply(&path_of_child(path, column, at), &mut column.children[at]);
        }
    }
}
