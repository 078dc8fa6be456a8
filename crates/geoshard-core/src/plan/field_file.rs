//! A key of fields, as the plan file has it.

use serde::{Deserialize, Serialize};

use super::fields::{FieldRange, FieldRule, Fields};
use super::{FieldKey, Plan, PlanError, PlanOptions, Spread};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct FieldsFile {
    fields: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    spread: Option<SpreadFile>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hash: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ranges: Option<Vec<RangeFile>>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum SpreadFile {
    Salts(u32),
    Reverse,
    Hash,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct RangeFile {
    from: Vec<String>,
    partition: u32,
}

impl FieldsFile {
    pub(super) fn new(Fields { key, rule }: &Fields) -> Self {
        let spread = match key.spread {
            Spread::None => None,
            Spread::Salt(salts) => Some(SpreadFile::Salts(salts)),
            Spread::Reverse => Some(SpreadFile::Reverse),
            Spread::Hash => Some(SpreadFile::Hash),
        };
        let range =
            |range: &FieldRange| RangeFile { from: range.from.clone(), partition: range.partition };
        let (hash, ranges) = match rule {
            FieldRule::Hash(hash) => (Some(hash.to_string()), None),
            FieldRule::Range(ranges) => (None, Some(ranges.iter().map(range).collect())),
        };
        Self { fields: key.names.clone(), spread, hash, ranges }
    }

    pub(super) fn read(&self, options: PlanOptions) -> Result<Plan, PlanError> {
        let spread = match self.spread {
            None => Spread::None,
            Some(SpreadFile::Salts(salts)) => Spread::Salt(salts),
            Some(SpreadFile::Reverse) => Spread::Reverse,
            Some(SpreadFile::Hash) => Spread::Hash,
        };
        let key = FieldKey::new(self.fields.clone(), spread)?;
        match (&self.hash, &self.ranges) {
            (Some(hash), None) => {
                Plan::by_field_hash(PlanOptions { hash: Some(hash.parse()?), ..options }, key)
            }
            (None, Some(ranges)) => {
                let ranges = ranges
                    .iter()
                    .map(|range| FieldRange::new(&key, range.from.clone(), range.partition))
                    .collect();
                Plan::of_fields(options, key, FieldRule::Range(ranges))
            }
            _ => Err(PlanError::Malformed(
                "a key of fields has either a \"hash\" or \"ranges\"".to_owned(),
            )),
        }
    }
}
