//! One value of the keys that a lake is partitioned by.

use std::fmt;

use serde::de::value::MapAccessDeserializer;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// One that is named by its value and is not split, as most are, is stored as only that name.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self", deny_unknown_fields)]
pub(crate) struct Partition {
    pub(crate) value: Option<String>,
    /// The value in its directory's name.
    pub(crate) name: String,
    /// If it is split, the cell that each piece starts at, in the grid's order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) cells: Vec<String>,
    /// During a write, whether its cells are still to be chosen.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_uncut: bool,
}

impl Partition {
    /// Has the next write choose its cells afresh.
    pub(crate) fn uncut(&mut self) {
        (self.cells, self.is_uncut) = (Vec::new(), true);
    }
}

impl Serialize for Partition {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.value.as_ref() == Some(&self.name) && self.cells.is_empty() && !self.is_uncut {
            true => serializer.serialize_str(&self.name),
            false => Self::serialize(self, serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Partition {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NameOrObject)
    }
}

struct NameOrObject;

impl<'de> Visitor<'de> for NameOrObject {
    type Value = Partition;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a partition")
    }

    fn visit_str<E>(self, name: &str) -> Result<Partition, E> {
        let (value, name) = (Some(name.to_owned()), name.to_owned());
        Ok(Partition { value, name, cells: Vec::new(), is_uncut: false })
    }

    fn visit_map<M: MapAccess<'de>>(self, members: M) -> Result<Partition, M::Error> {
        Partition::deserialize(MapAccessDeserializer::new(members))
    }
}
