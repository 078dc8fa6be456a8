//! An Avro schema, as a list of types that refer to each other by their indices.

use std::collections::HashMap;

use serde_json::Value;

use crate::notes::excerpt;

/// A parsed schema.
#[derive(Debug, Default)]
pub struct AvroSchema {
    pub(super) types: Vec<Type>,
    pub(super) root: usize,
    names: HashMap<String, usize>,
}

#[derive(Debug)]
pub(super) enum Type {
    Null,
    Boolean,
    /// An `int` or a `long`.
    Integer(Meaning),
    Float,
    Double,
    /// With its size if it is `fixed`, and its precision and scale if it is a decimal.
    Bytes(Option<usize>, Option<(usize, usize)>),
    String,
    Enum(Vec<Name>),
    Array(usize),
    Map(usize),
    Union(Vec<usize>),
    Record(Vec<(Name, usize)>),
}

#[derive(Debug)]
pub(super) struct Name {
    pub(super) plain: std::sync::Arc<str>,
    /// As a string of JSON.
    pub(super) quoted: String,
}

/// A logical type. Times have their ticks in a second.
#[derive(Debug, Clone, Copy)]
pub(super) enum Meaning {
    Number,
    Date,
    Time(i64),
    Timestamp { ticks: i64, is_utc: bool },
}

/// Decimals have no more digits than this.
const MOST_SCALE: u64 = 76;

impl AvroSchema {
    /// From the texts of the schemas that it refers to, and last its own.
    ///
    /// # Errors
    /// If one is no Avro schema.
    pub fn parse<'a>(texts: impl IntoIterator<Item = &'a str>) -> Result<Self, String> {
        let mut schema = Self::default();
        for text in texts {
            let json = serde_json::from_str(text).map_err(|error| error.to_string())?;
            schema.root = schema.add(&json, "")?;
        }
        Ok(schema)
    }

    fn add(&mut self, json: &Value, namespace: &str) -> Result<usize, String> {
        let list = |name: &str| json[name].as_array().ok_or(format!("a type lacks its {name}"));
        let scale = (json["logicalType"] == "decimal")
            .then(|| json["scale"].as_u64().unwrap_or(0))
            .filter(|scale| *scale <= MOST_SCALE)
            .map(|scale| (json["precision"].as_u64().unwrap_or(0) as usize, scale as usize));
        let new = match (json, json.as_str().or(json["type"].as_str())) {
            (Value::Array(branches), _) => {
                let branches = branches.iter().map(|branch| self.add(branch, namespace));
                Type::Union(branches.collect::<Result<_, _>>()?)
            }
            (Value::Object(own), None) if own.contains_key("type") => {
                return self.add(&json["type"], namespace);
            }
            (_, None) => return Err(format!("{} is no type", excerpt(&json.to_string()))),
            (_, Some("null")) => Type::Null,
            (_, Some("boolean")) => Type::Boolean,
            (_, Some("int" | "long")) => Type::Integer(meaning(json["logicalType"].as_str())),
            (_, Some("float")) => Type::Float,
            (_, Some("double")) => Type::Double,
            (_, Some("bytes")) => Type::Bytes(None, scale),
            (_, Some("string")) => Type::String,
            (Value::Object(_), Some("array")) => Type::Array(self.add(&json["items"], namespace)?),
            (Value::Object(_), Some("map")) => Type::Map(self.add(&json["values"], namespace)?),
            (Value::Object(_), Some(kind @ ("record" | "error" | "enum" | "fixed"))) => {
                let name = json["name"].as_str().ok_or(format!("a {kind} lacks its name"))?;
                let name = full_name(name, json["namespace"].as_str().unwrap_or(namespace));
                // It is named before its fields are read, since they may refer to it.
                let index = self.types.len();
                self.types.push(Type::Null);
                self.names.insert(name.clone(), index);
                let inner = name.rsplit_once('.').map_or("", |(namespace, _)| namespace);
                self.types[index] = match kind {
                    "enum" => {
                        Type::Enum(list("symbols")?.iter().map(quoted).collect::<Result<_, _>>()?)
                    }
                    "fixed" => {
                        let size = json["size"].as_u64().ok_or("a fixed lacks its size")?;
                        Type::Bytes(Some(size as usize), scale)
                    }
                    _ => {
                        let field = |own: &Value| {
                            Ok((quoted(&own["name"])?, self.add(&own["type"], inner)?))
                        };
                        Type::Record(
                            list("fields")?.iter().map(field).collect::<Result<_, String>>()?,
                        )
                    }
                };
                return Ok(index);
            }
            (_, Some(name)) => {
                let found = self.names.get(&full_name(name, namespace)).or(self.names.get(name));
                return found.copied().ok_or(format!("the type {} is not defined", excerpt(name)));
            }
        };
        self.types.push(new);
        Ok(self.types.len() - 1)
    }
}

fn quoted(name: &Value) -> Result<Name, String> {
    let plain = name.as_str().ok_or("a field or a symbol lacks its name")?;
    Ok(Name { plain: plain.into(), quoted: name.to_string() })
}

fn full_name(name: &str, namespace: &str) -> String {
    if name.contains('.') || namespace.is_empty() {
        name.into()
    } else {
        format!("{namespace}.{name}")
    }
}

fn meaning(logical_type: Option<&str>) -> Meaning {
    let (kind, ticks) = match logical_type.and_then(|name| name.rsplit_once('-')) {
        Some((kind, "millis")) => (kind, 1_000),
        Some((kind, "micros")) => (kind, 1_000_000),
        Some((kind, "nanos")) => (kind, 1_000_000_000),
        _ if logical_type == Some("date") => return Meaning::Date,
        _ => return Meaning::Number,
    };
    match kind {
        "time" => Meaning::Time(ticks),
        "timestamp" | "local-timestamp" => {
            Meaning::Timestamp { ticks, is_utc: kind == "timestamp" }
        }
        _ => Meaning::Number,
    }
}
