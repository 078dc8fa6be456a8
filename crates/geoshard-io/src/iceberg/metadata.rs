//! A table's metadata file. What geoshard has no use for is kept as it is.
#![expect(missing_docs, reason = "the names are those of Iceberg's specification")]

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// The branch that readers see.
pub const MAIN: &str = "main";

/// Among the rest of the metadata, the id of the order in which engines write. 0 is none.
pub const SORT_ORDER: &str = "default-sort-order-id";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", default)]
pub struct Metadata {
    pub format_version: u8,
    pub table_uuid: String,
    pub location: String,
    pub last_sequence_number: i64,
    pub last_updated_ms: i64,
    pub last_column_id: i32,
    pub schemas: Vec<Schema>,
    pub current_schema_id: i32,
    pub partition_specs: Vec<Spec>,
    pub default_spec_id: i32,
    pub last_partition_id: i32,
    pub properties: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub current_snapshot_id: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_row_id: Option<i64>,
    pub refs: BTreeMap<String, Value>,
    pub snapshots: Vec<Snapshot>,
    pub snapshot_log: Vec<Value>,
    pub metadata_log: Vec<Value>,
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Schema {
    #[serde(default)]
    pub schema_id: i32,
    pub fields: Vec<Field>,
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Field {
    pub id: i32,
    pub name: String,
    pub required: bool,
    #[serde(rename = "type")]
    pub kind: Type,
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase", rename_all_fields = "kebab-case")]
pub enum Type {
    Struct {
        fields: Vec<Field>,
    },
    List {
        element_id: i32,
        element: Box<Type>,
        element_required: bool,
    },
    Map {
        key_id: i32,
        key: Box<Type>,
        value_id: i32,
        value: Box<Type>,
        value_required: bool,
    },
    #[serde(untagged)]
    Primitive(String),
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Spec {
    pub spec_id: i32,
    pub fields: Vec<SpecField>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct SpecField {
    pub source_id: i32,
    #[serde(default)]
    pub field_id: i32,
    pub name: String,
    pub transform: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Snapshot {
    pub snapshot_id: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_snapshot_id: Option<i64>,
    #[serde(default)]
    pub sequence_number: i64,
    pub timestamp_ms: i64,
    pub manifest_list: String,
    #[serde(default)]
    pub summary: BTreeMap<String, String>,
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

impl Metadata {
    /// The columns of the current schema.
    pub fn fields(&self) -> &[Field] {
        self.schema().map_or(&[], |schema| &schema.fields)
    }

    pub fn schema(&self) -> Option<&Schema> {
        self.schemas.iter().find(|schema| schema.schema_id == self.current_schema_id)
    }

    /// The one that a snapshot was written under.
    pub fn schema_of(&self, snapshot: &Snapshot) -> Option<&Schema> {
        let id = snapshot.rest.get("schema-id")?.as_i64()?;
        self.schemas.iter().find(|schema| i64::from(schema.schema_id) == id)
    }

    pub fn spec(&self, id: i64) -> Option<&Spec> {
        self.partition_specs.iter().find(|spec| i64::from(spec.spec_id) == id)
    }

    pub fn snapshot(&self, id: i64) -> Option<&Snapshot> {
        self.snapshots.iter().rfind(|snapshot| snapshot.snapshot_id == id)
    }

    pub fn current(&self) -> Option<&Snapshot> {
        self.snapshot(self.current_snapshot_id?)
    }

    /// A snapshot and those before it that have not expired, the newest first.
    pub fn ancestry(&self, id: Option<i64>) -> impl Iterator<Item = &Snapshot> {
        let mut by_id =
            HashMap::<_, _>::from_iter(self.snapshots.iter().map(|own| (own.snapshot_id, own)));
        let first = id.and_then(|id| by_id.remove(&id));
        std::iter::successors(first, move |child| by_id.remove(&child.parent_snapshot_id?))
    }

    pub fn property<T: std::str::FromStr>(&self, name: &str) -> Option<T> {
        self.properties.get(name)?.parse().ok()
    }
}

impl Field {
    pub fn optional(id: i32, name: &str, kind: Type) -> Self {
        Self { id, name: name.to_owned(), required: false, kind, rest: Map::new() }
    }

    /// A struct's members, a list's element, or a map's key and value.
    pub fn children(&self) -> Vec<Self> {
        let child = |id: &i32, name, kind: &Type, required| Self {
            required,
            ..Self::optional(*id, name, kind.clone())
        };
        match &self.kind {
            Type::Struct { fields } => fields.clone(),
            Type::List { element_id, element, element_required } => {
                vec![child(element_id, "element", element, *element_required)]
            }
            Type::Map { key_id, key, value_id, value, value_required } => {
                vec![
                    child(key_id, "key", key, true),
                    child(value_id, "value", value, *value_required),
                ]
            }
            Type::Primitive(_) => Vec::new(),
        }
    }

    /// These and all that they hold, by id.
    pub fn index(fields: &[Self]) -> HashMap<i32, Self> {
        let with_children =
            |own: &Self| Self::index(&own.children()).into_iter().chain([(own.id, own.clone())]);
        fields.iter().flat_map(with_children).collect()
    }

    /// The name of its type, or nothing if that is nested.
    pub fn primitive(&self) -> &str {
        if let Type::Primitive(name) = &self.kind { name } else { "" }
    }
}
