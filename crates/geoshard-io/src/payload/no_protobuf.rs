//! What a build with no Protobuf says of such a schema.

use super::Encoding;

const MISSING: &str = "this build lacks the feature `protobuf`";

pub(super) enum ProtobufSchema {}

impl ProtobufSchema {
    pub(super) fn compile(_: &str, _: &dyn Fn(&str) -> Option<String>) -> Result<Self, String> {
        Err(MISSING.to_owned())
    }

    pub(super) fn stored(_: &Encoding) -> Result<Self, String> {
        Err(MISSING.to_owned())
    }

    pub(super) fn choose(self, _: Option<&str>) -> Result<(Self, Encoding), String> {
        match self {}
    }

    pub(super) fn declare(&self, _: &mut Vec<crate::ColumnType>) {
        match *self {}
    }

    pub(super) fn write_json(&self, _: &[u8], _: &[usize], _: &mut Vec<u8>) -> Result<(), String> {
        match *self {}
    }
}
