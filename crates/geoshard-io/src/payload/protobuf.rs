//! Protobuf schemas, compiled from their text, and their messages as JSON.

use std::collections::HashMap;

use arrow_schema::DataType;
use base64::prelude::{BASE64_STANDARD, Engine};
use prost_reflect::{DescriptorPool, DynamicMessage, Kind, MessageDescriptor, SerializeOptions};
use protox::file::{File, FileResolver, GoogleFileResolver};

use super::{DEEPEST_DECLARED, Encoding, MOST_DECLARED};
use crate::ColumnType;

const ROOT: &str = "schema.proto";
const MOST_FILES: usize = 1000;

/// A registry has these built in, so that no schema lists them among its references.
const BUILT_IN: [(&str, &str); 6] = [
    (
        "google/type/latlng.proto",
        "package google.type; message LatLng { double latitude = 1; double longitude = 2; }",
    ),
    (
        "google/type/date.proto",
        "package google.type; message Date { int32 year = 1; int32 month = 2; int32 day = 3; }",
    ),
    (
        "google/type/timeofday.proto",
        "package google.type; message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }",
    ),
    (
        "google/type/money.proto",
        "package google.type; message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }",
    ),
    (
        "confluent/type/decimal.proto",
        "package confluent.type; message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }",
    ),
    (
        "confluent/meta.proto",
        r#"package confluent; import "google/protobuf/descriptor.proto";
        message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
        extend google.protobuf.FileOptions { Meta file_meta = 1088; }
        extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
        extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
        extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
        extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }"#,
    ),
];

/// The type of a message that has no indexes. They count from its file.
pub(super) struct ProtobufSchema(MessageDescriptor);

struct Files(HashMap<String, File>);

impl FileResolver for Files {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        self.0.get(name).cloned().map_or_else(|| GoogleFileResolver::new().open_file(name), Ok)
    }
}

/// A registry gives a schema as its text, or as its descriptor in base64.
fn parse(name: &str, text: &str) -> Result<File, String> {
    let Ok(bytes) = BASE64_STANDARD.decode(text) else {
        return File::from_source(name, text).map_err(|error| format!("{error:?}"));
    };
    let file = File::decode_file_descriptor_proto(&bytes[..]).map_err(|error| error.to_string())?;
    let mut descriptor = file.file_descriptor_proto().clone();
    descriptor.name = Some(name.to_owned());
    Ok(descriptor.into())
}

impl ProtobufSchema {
    /// `import` gives the text of each file that it needs. Its type is the file's first.
    pub(super) fn compile(
        text: &str,
        import: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Self, String> {
        let (mut files, mut unread) = (HashMap::new(), vec![parse(ROOT, text)?]);
        while let Some(file) = unread.pop().filter(|_| files.len() < MOST_FILES) {
            files.insert(file.name().to_owned(), file.clone());
            let imports = file.file_descriptor_proto().dependency.iter();
            for name in imports
                .filter(|name| !files.contains_key(*name) && !name.starts_with("google/protobuf/"))
            {
                let built_in = BUILT_IN.iter().find(|(own, _)| own == name);
                let built_in = built_in.map(|(_, body)| format!("syntax = \"proto3\"; {body}"));
                unread
                    .extend(import(name).or(built_in).map(|text| parse(name, &text)).transpose()?);
            }
        }
        let mut compiler = protox::Compiler::with_file_resolver(Files(files));
        compiler
            .include_source_info(false)
            .open_file(ROOT)
            .map_err(|error| format!("{error:?}"))?;
        let root = compiler.descriptor_pool().get_file_by_name(ROOT);
        root.and_then(|file| file.messages().next()).map(Self).ok_or("it has no message".to_owned())
    }

    pub(super) fn stored(encoding: &Encoding) -> Result<Self, String> {
        let bytes = BASE64_STANDARD.decode(encoding.schema.as_deref().unwrap_or_default());
        let pool = DescriptorPool::decode(&bytes.map_err(|error| error.to_string())?[..]);
        let name = encoding.message.as_deref().unwrap_or_default();
        let found = pool.map_err(|error| error.to_string())?.get_message_by_name(name);
        found.map(Self).ok_or(format!("it has no message {name:?}"))
    }

    /// The type of this name, or else the only one of its file that is no part of another.
    pub(super) fn choose(self, name: Option<&str>) -> Result<(Self, Encoding), String> {
        let (pool, own) = (self.0.parent_pool(), Vec::from_iter(self.0.parent_file().messages()));
        let is_part = |one: &MessageDescriptor| {
            let mut others = pool.all_messages().filter(|other| other != one);
            others.any(|other| other.fields().any(|field| field.kind().as_message() == Some(one)))
        };
        let found = match name {
            Some(name) => {
                let is_named =
                    |one: &MessageDescriptor| [one.name(), one.full_name()].contains(&name);
                Vec::from_iter(pool.all_messages().filter(is_named))
            }
            None => Vec::from_iter(own.iter().filter(|one| !is_part(one)).cloned()),
        };
        let [message] = &found[..] else {
            let names = Vec::from_iter(own.iter().map(MessageDescriptor::full_name)).join(", ");
            return Err(format!("give `schema_message=` with one of its types: {names}"));
        };
        let encoding = Encoding {
            schema: Some(BASE64_STANDARD.encode(pool.encode_to_vec())),
            message: Some(message.full_name().to_owned()),
            ..Encoding::named("protobuf")
        };
        Ok((Self(message.clone()), encoding))
    }

    /// Adds the types of the text and the fractions in its messages, which their JSON may not show.
    pub(super) fn declare(&self, found: &mut Vec<ColumnType>) {
        let mut waiting = vec![(String::new(), self.0.clone())];
        while let Some((parent, message)) =
            waiting.pop().filter(|_| found.len() + waiting.len() < MOST_DECLARED)
        {
            for field in message.fields().filter(|field| !field.is_list() && !field.is_map()) {
                let path = format!("{parent}{}", field.name());
                match field.kind() {
                    Kind::String | Kind::Bytes => {
                        found.push(ColumnType { path, data_type: DataType::Utf8 })
                    }
                    Kind::Float | Kind::Double => {
                        found.push(ColumnType { path, data_type: DataType::Float64 })
                    }
                    Kind::Message(inner) if path.matches('.').count() < DEEPEST_DECLARED => {
                        waiting.push((path + ".", inner))
                    }
                    _ => {}
                }
            }
        }
    }

    pub(super) fn write_json(
        &self,
        bytes: &[u8],
        indexes: &[usize],
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        let kind = match indexes.split_first() {
            None => Some(self.0.clone()),
            Some((&first, rest)) => {
                rest.iter().fold(self.0.parent_file().messages().nth(first), |outer, &at| {
                    outer?.child_messages().nth(at)
                })
            }
        };
        let message = DynamicMessage::decode(kind.ok_or("its indexes name no type")?, bytes);
        // A latitude of 0 is not sent, and must still be there.
        let options = SerializeOptions::new()
            .skip_default_fields(false)
            .use_proto_field_name(true)
            .stringify_64_bit_integers(false);
        let message = message.map_err(|error| error.to_string())?;
        let written =
            message.serialize_with_options(&mut serde_json::Serializer::new(out), &options);
        written.map_err(|error| error.to_string())
    }
}
