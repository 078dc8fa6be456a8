//! A topic's messages in Avro, Protobuf or JSON Schema, as JSON. Nothing is ever encoded again.

#[cfg_attr(not(feature = "protobuf"), path = "no_protobuf.rs")]
mod protobuf;
mod registry;

use std::borrow::Cow;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use geoshard_core::{Payload, Rejection, RejectionKind};
use protobuf::ProtobufSchema;
use registry::{Registry, SchemaId};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::ColumnType;
use crate::avro::{AvroSchema, length};
use crate::geometry::unparseable;

const LARGEST_SCHEMA_FILE: usize = 4 << 20;

/// A type may hold itself, so its columns are declared only so far.
pub(crate) const DEEPEST_DECLARED: usize = 8;
pub(crate) const MOST_DECLARED: usize = 10_000;

/// What messages are decoded by: a schema registry, or one schema. Clones share what has been fetched.
#[derive(Clone)]
pub struct Schemas {
    source: Arc<Source>,
    encoding: Encoding,
}

enum Source {
    /// A topic stores only that it needs one. Its URL could lead a reader's credentials anywhere.
    Registry(Option<Registry>),
    Bare(Schema),
}

enum Schema {
    Avro(AvroSchema),
    Protobuf(ProtobufSchema),
    Json,
}

/// What a topic stores of them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Encoding {
    #[serde(rename = "encoding")]
    pub(crate) name: String,
    /// Avro's JSON, or Protobuf's descriptors in base64.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) schema: Option<String>,
    /// The full name of Protobuf's type.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) message: Option<String>,
}

impl Encoding {
    pub(crate) fn named(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }
}

impl Schemas {
    /// For messages in either of Confluent's framings. A user and a password come from the URL, or as
    /// `USER:PASSWORD` from `GEOSHARD_SCHEMA_REGISTRY_AUTH`. Nothing is contacted yet.
    ///
    /// # Errors
    /// If it is no `http://` or `https://` URL.
    pub fn registry(url: &str) -> Result<Self, String> {
        Ok(Self::new(Source::Registry(Some(Registry::at(url)?)), Encoding::named("registry")))
    }

    /// For bare messages of the schema in a `.proto` file, or else in one of Avro or JSON Schema. `message` names
    /// Protobuf's type, where the file has several.
    ///
    /// # Errors
    /// If the file cannot be read, or is no schema.
    pub fn file(path: &Path, message: Option<&str>) -> Result<Self, String> {
        let read = |path: &Path| crate::read_text(path, LARGEST_SCHEMA_FILE);
        let text = read(path).map_err(|error| error.to_string())?;
        let in_file = |reason| format!("{}: {reason}", path.display());
        if path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("proto")) {
            let import =
                |name: &str| path.ancestors().skip(1).find_map(|up| read(&up.join(name)).ok());
            let schema = ProtobufSchema::compile(&text, &import).map_err(in_file)?;
            let (schema, encoding) = schema.choose(message).map_err(in_file)?;
            return Ok(Self::new(Source::Bare(Schema::Protobuf(schema)), encoding));
        }
        let json: Value = serde_json::from_str(&text).map_err(|error| {
            in_file(format!(
                "it is not the JSON of an Avro schema, and its name does not end in .proto: {error}"
            ))
        })?;
        if json["type"] == "object" || json["$schema"].is_string() {
            return Ok(Self::new(Source::Bare(Schema::Json), Encoding::named("json")));
        }
        Self::stored(&Encoding { schema: Some(json.to_string()), ..Encoding::named("avro") })
            .map_err(in_file)
    }

    fn new(source: Source, encoding: Encoding) -> Self {
        Self { source: source.into(), encoding }
    }

    pub(crate) fn stored(encoding: &Encoding) -> Result<Self, String> {
        let source = match (&*encoding.name, encoding.schema.as_deref()) {
            ("registry", _) => Source::Registry(None),
            ("avro", Some(text)) => Source::Bare(Schema::Avro(AvroSchema::parse([text])?)),
            ("protobuf", Some(_)) => {
                Source::Bare(Schema::Protobuf(ProtobufSchema::stored(encoding)?))
            }
            _ => return Err("its encoding is unknown".to_owned()),
        };
        Ok(Self::new(source, encoding.clone()))
    }

    /// Each version of a Protobuf type reads the others' messages, so a later one is the same format.
    pub(crate) fn in_place_of(self, stored: &Encoding) -> Self {
        let is_same_type = stored.message.is_some() && stored.message == self.encoding.message;
        if is_same_type { Self { encoding: stored.clone(), ..self } } else { self }
    }

    pub(crate) fn encoding(&self) -> &Encoding {
        &self.encoding
    }

    /// The types of columns that the schemas so far agree on. A change's row may be a table's, without its envelope.
    pub(crate) fn declared_types(&self) -> Vec<ColumnType> {
        let mut found = Vec::new();
        let mut declare = |schema: &Schema| match schema {
            Schema::Avro(schema) => schema.declare(&mut found),
            Schema::Protobuf(schema) => schema.declare(&mut found),
            Schema::Json => {}
        };
        match &*self.source {
            Source::Bare(schema) => declare(schema),
            Source::Registry(registry) => {
                registry.iter().flat_map(Registry::fetched).for_each(|own| declare(&own))
            }
        }
        let in_row = |own: &ColumnType| {
            Some(ColumnType { path: own.path.strip_prefix("after.")?.into(), ..own.clone() })
        };
        found.extend(Vec::from_iter(found.iter().filter_map(in_row)));
        found.sort_by(|a, b| a.path.cmp(&b.path));
        let by_path = found.chunk_by(|a, b| a.path == b.path);
        by_path
            .filter(|all| all.iter().all(|own| *own == all[0]))
            .map(|all| all[0].clone())
            .collect()
    }

    /// Whether they are of keys too, as a registry's are.
    pub(crate) fn has_keys(&self) -> bool {
        matches!(*self.source, Source::Registry(_))
    }
}

/// The message as JSON. One that is JSON already is borrowed, and is not checked.
#[inline]
pub(crate) fn to_json<'a>(
    schemas: Option<&Schemas>,
    payload: Payload<'a>,
) -> Result<Cow<'a, [u8]>, Rejection> {
    let registry = match schemas.map(|schemas| &*schemas.source) {
        Some(Source::Bare(schema)) => return schema.decode(payload.value, &[]),
        Some(Source::Registry(registry)) => Some(registry),
        None if payload.value.starts_with(b"{") => return Ok(payload.value.into()),
        None => None,
    };
    let mut frame = payload.schema_id.unwrap_or(payload.value);
    let Some(id) = SchemaId::take(&mut frame) else { return Ok(payload.value.into()) };
    let missing = "the message names a schema in a registry: give `schema_registry=`";
    let schema = match registry {
        Some(Some(registry)) => registry.schema(id)?,
        Some(None) => return Err(Rejection::new(RejectionKind::Schema, missing)),
        None => return Err(unparseable(missing)),
    };
    let mut indexes = Vec::new();
    if matches!(*schema, Schema::Protobuf(_)) {
        let damaged = |reason| unparseable(format!("its message indexes are damaged: {reason}"));
        for _ in 0..length(&mut frame).map_err(damaged)? {
            indexes.push(length(&mut frame).map_err(damaged)?);
        }
    }
    schema.decode(if payload.schema_id.is_some() { payload.value } else { frame }, &indexes)
}

impl Schema {
    /// `indexes` lead to a Protobuf type other than the usual one.
    #[inline]
    fn decode<'a>(
        &self,
        mut bytes: &'a [u8],
        indexes: &[usize],
    ) -> Result<Cow<'a, [u8]>, Rejection> {
        let mut json = Vec::with_capacity(4 * bytes.len() + 128);
        let (name, written) = match self {
            Self::Json => return Ok(bytes.into()),
            Self::Protobuf(schema) => ("Protobuf", schema.write_json(bytes, indexes, &mut json)),
            Self::Avro(schema) => match schema.write_json(&mut bytes, &mut json) {
                Ok(()) if !bytes.is_empty() => ("Avro", Err("it has bytes left over".to_owned())),
                written => ("Avro", written.map_err(str::to_owned)),
            },
        };
        let misfit =
            |reason| unparseable(format!("the message is not of its {name} schema: {reason}"));
        written.map(|()| json.into()).map_err(misfit)
    }
}

impl fmt::Display for Schemas {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.source {
            Source::Registry(_) => f.write_str("a schema registry"),
            Source::Bare(Schema::Json) => f.write_str("a JSON Schema"),
            Source::Bare(Schema::Protobuf(_)) => {
                write!(f, "the type {}", self.encoding.message.as_deref().unwrap_or_default())
            }
            Source::Bare(Schema::Avro(_)) => {
                let text = self.encoding.schema.as_deref().unwrap_or_default();
                write!(
                    f,
                    "the Avro schema with the checksum {:08x}",
                    crc32fast::hash(text.as_bytes())
                )
            }
        }
    }
}

impl fmt::Debug for Schemas {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Schemas").field(&self.encoding.name).finish()
    }
}
