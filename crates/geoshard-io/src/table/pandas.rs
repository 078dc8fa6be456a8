//! The `pandas` metadata, by which a data frame gets back its index and its nullable types.
//!
//! Only what pandas cannot tell from Arrow's types is kept, since every query reads it with the footer.

use arrow_schema::DataType::*;
use arrow_schema::{Field, Schema};
use indexmap::IndexMap;
use serde_json::{Value, json};

use super::columns::Targets;
use super::sources::{Added, Optional, Source};
use crate::schema::{Column, Origin, plain};

/// What pandas calls an index that has no name.
const UNNAMED: &str = "__index_level_0__";

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Pandas {
    index: Vec<String>,
    /// Each column's entry, by the name of its field.
    columns: IndexMap<String, Value>,
}

fn dtype(entry: &Value) -> &str {
    entry["numpy_type"].as_str().unwrap_or("object")
}

/// Whether it is one of the types that pandas has beside NumPy's, to hold a null.
fn is_nullable(dtype: &str) -> bool {
    dtype.starts_with(['I', 'U', 'F']) || matches!(dtype, "boolean" | "string")
}

/// The entry of a column whose type is not the one that its data frame had.
fn retyped(entry: &Value, field: &Field) -> Value {
    let dtype = match plain(field.data_type()) {
        _ if !is_nullable(dtype(entry)) => "object".to_owned(),
        number if number.is_integer() || matches!(number, Float32 | Float64) => number.to_string(),
        Boolean => "boolean".to_owned(),
        Utf8 | LargeUtf8 => "string".to_owned(),
        _ => "object".to_owned(),
    };
    new_entry(&entry["name"], field.name(), &dtype)
}

fn new_entry(name: &Value, field: &str, dtype: &str) -> Value {
    json!({ "name": name, "field_name": field, "pandas_type": "object", "numpy_type": dtype, "metadata": null })
}

impl Pandas {
    pub(super) const KEY: &str = "pandas";

    fn new(json: &Value) -> Self {
        let list = |name: &str| json[name].as_array().into_iter().flatten();
        let index =
            Vec::from_iter(list("index_columns").filter_map(Value::as_str).map(String::from));
        let columns = list("columns").filter_map(|entry| {
            let (name, dtype) = (entry["field_name"].as_str()?, dtype(entry));
            let is_extension = is_nullable(dtype)
                || dtype.ends_with("[pyarrow]")
                || dtype.starts_with("period")
                || dtype.starts_with("interval");
            let is_needed = is_extension || index.iter().any(|own| own == name);
            is_needed.then(|| (name.to_owned(), entry.clone()))
        });
        Self { columns: columns.collect(), index }
    }

    pub(super) fn in_schema(schema: &Schema) -> Option<Self> {
        Some(Self::new(&serde_json::from_str(schema.metadata().get(Self::KEY)?).ok()?))
    }

    /// The lake's index and entries stand, since readers take them from whichever file is the first.
    pub(super) fn merged(
        lake: Option<&Schema>,
        sources: &[(&Source, &Targets)],
        fields: &[Field],
    ) -> Self {
        let stored = lake.map(|lake| Self::in_schema(lake).unwrap_or_default());
        let index = stored.as_ref().map_or_else(|| shared_index(sources), |own| own.index.clone());
        let entry = |field: &Field| {
            let name = field.name();
            let (entry, had) = match lake.and_then(|lake| lake.field_with_name(name).ok()) {
                Some(old) => (stored.as_ref()?.columns.get(name)?, old.data_type()),
                None => sources.iter().find_map(|(source, targets)| {
                    let entries = &source.pandas.as_ref()?.columns;
                    let at = targets.iter().position(|target| target.as_deref() == Some(name))?;
                    Some((entries.get(source.column(at).name())?, source.column(at).data_type()))
                })?,
            };
            let mut entry = match had == field.data_type() {
                true => entry.clone(),
                false => retyped(entry, field),
            };
            // An index that has no name of its own is an ordinary column where it is no index.
            if !(entry["name"].is_null() && index.contains(name)) {
                entry["name"] = name.as_str().into();
            }
            entry["field_name"] = name.as_str().into();
            Some((name.clone(), entry))
        };
        let columns: IndexMap<_, _> = fields.iter().filter_map(entry).collect();
        let has_all = index.iter().all(|name| columns.contains_key(name));
        let all = Self { index: if has_all { index } else { Vec::new() }, columns };
        Self::new(&all.to_value())
    }

    /// A directory's value reaches pandas as a category, whatever the column was.
    pub(super) fn with_key(mut self, key: Option<&str>) -> Self {
        if let Some((key, entry)) = key.and_then(|key| Some((key, self.columns.get_mut(key)?))) {
            *entry = new_entry(&entry["name"], key, "object");
        }
        self
    }

    fn to_value(&self) -> Value {
        let columns = Vec::from_iter(self.columns.values());
        json!({ "index_columns": self.index, "column_indexes": [], "columns": columns })
    }

    pub(super) fn to_json(&self) -> Option<String> {
        (!self.columns.is_empty()).then(|| self.to_value().to_string())
    }
}

/// The index of the inputs that have one, if they agree on it and the others have its columns.
fn shared_index(sources: &[(&Source, &Targets)]) -> Vec<String> {
    let mut all = sources.iter().filter_map(|(source, targets)| {
        let names = source.pandas.as_ref()?.index.iter();
        let names = names.map(|name| Some(source.target_of(name, targets)?.to_string()));
        names.collect::<Option<Vec<_>>>().filter(|names| !names.is_empty())
    });
    let first = all.next().unwrap_or_default();
    let is_everywhere = |name: &String| {
        sources.iter().all(|(_, targets)| targets.iter().flatten().any(|own| **own == **name))
    };
    match all.all(|other| other == first) && first.iter().all(is_everywhere) {
        true => first,
        false => Vec::new(),
    }
}

impl Source {
    /// A RangeIndex labels rows by their order, which a lake changes. So it becomes a column.
    pub(super) fn read_pandas(&mut self, json: &Value) {
        let mut pandas = Pandas::new(json);
        let range = &json["index_columns"][0];
        let number = |name: &str| range[name].as_i64();
        let name = range["name"].as_str().filter(|name| !self.has_column(name)).unwrap_or(UNNAMED);
        if let (Some(start), Some(stop), Some(step)) = (number("start"), number("stop"), number("step"))
            && step != 0
            && !self.has_column(name)
            // Tools that filter rows leave this metadata as it was.
            && let [length, step_size] = [i128::from(stop) - i128::from(start), step.into()]
            && (length + step_size - step_size.signum()) / step_size == self.rows().into()
        {
            let field = Field::new(name, Int64, true);
            self.added.push((Column::new(&field, Origin::Declared), Added::Range { start, step }));
            pandas.index = vec![name.to_owned()];
            let label = Some(name).filter(|name| *name != UNNAMED);
            pandas.columns.insert(name.to_owned(), new_entry(&json!(label), name, "int64"));
            if (name, start, step) == (UNNAMED, 0, 1) {
                self.optional.push((UNNAMED.to_owned(), Optional::Positions));
            }
        }
        // Whole numbers with no name are what a filter left behind. They are not worth a lake's rewrite.
        let is_leftover = pandas.index == [UNNAMED]
            && self.columns().any(|own| own.name() == UNNAMED && own.data_type().is_integer());
        if is_leftover && !self.optional.iter().any(|(name, _)| name == UNNAMED) {
            self.optional.push((UNNAMED.to_owned(), Optional::Derived));
        }
        self.pandas = (pandas != Pandas::default()).then_some(pandas);
    }
}
