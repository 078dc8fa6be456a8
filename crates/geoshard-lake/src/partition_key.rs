//! What one level of a lake's directories stands for: a column, or the period of a time in one.

use std::fmt;

use arrow_schema::{DataType, Fields};
use geoshard_io::sql_type;
use serde::{Deserialize, Serialize};

use crate::column::Column;
use crate::names::key_with_suffix;
use crate::period::{Hours, Period};

/// A column or a path to partition by, or `hour`, `day`, `month` or `year` of one, as in `day(event_time)`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Stored", into = "Stored")]
pub struct PartitionKey {
    pub(crate) column: String,
    pub(crate) values: Values,
}

/// What a key's directories are named after.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Values {
    /// The column's own, as names that every reader takes for text. It is all that version 1 had.
    Text,
    /// The column's own, as ISO dates. In a new lake it becomes `Text` if the column has another type.
    Dates,
    Periods(Period),
}

#[derive(Serialize, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
enum Stored {
    Text(String),
    Typed { column: String, values: String },
}

impl PartitionKey {
    /// Reads `COLUMN` or `PERIOD(COLUMN)`. Any other text is taken for a column's name.
    pub fn new(text: &str) -> Self {
        let time_key = split_call(text).and_then(|(function, column)| {
            Some(Self { column: column.into(), values: Values::Periods(Period::named(function)?) })
        });
        time_key.unwrap_or_else(|| Self { column: text.to_owned(), values: Values::Dates })
    }

    pub(crate) fn of_text(column: &str) -> Self {
        Self { column: column.to_owned(), values: Values::Text }
    }

    pub(crate) fn period(&self) -> Option<Period> {
        match self.values {
            Values::Periods(period) => Some(period),
            Values::Text | Values::Dates => None,
        }
    }

    /// The usual name of a time key's directories, as in `event_time_day`.
    pub(crate) fn period_name(&self) -> Option<String> {
        self.period().map(|period| key_with_suffix(&self.column, period.name()))
    }

    /// Whether a value is a date or a period that is its directory's name as it is.
    pub(crate) fn is_iso(&self, value: &str) -> bool {
        match self.values {
            Values::Text => false,
            Values::Dates => Period::Day.seconds(value).is_some(),
            Values::Periods(period) => period.seconds(value).is_some(),
        }
    }

    /// The key as it applies to a table, and its column there.
    pub(crate) fn resolve(&self, columns: &Fields) -> Result<(Self, Column), String> {
        let (column, values) = match Column::find(columns, &self.column) {
            Ok(column) => (column, self.values),
            // Engines name a computed column after its expression.
            Err(reason) => match Column::find(columns, &self.to_string()) {
                Ok(column) => (column, Values::Dates),
                Err(_) if split_call(&self.column).is_some() => {
                    return Err(format!("{reason}. A time key is hour, day, month or year of one"));
                }
                Err(_) => return Err(reason),
            },
        };
        let values = match values {
            Values::Dates if column.data_type != DataType::Date32 => Values::Text,
            other => other,
        };
        Ok((Self { column: column.name.clone(), values }, column))
    }

    /// Refuses a column whose type cannot give this key.
    pub(crate) fn check_type(&self, kind: &DataType) -> Result<(), String> {
        let (name, sql) = (&self.column, sql_type(kind));
        if self.period().is_some() && Hours::of(kind).is_none() {
            return Err(format!(
                "column {name:?} is {sql}, and {self} needs a date or a timestamp. If it holds those as text, give `type={name}=TIMESTAMPTZ`, or TIMESTAMP for local times"
            ));
        }
        if matches!(kind, DataType::FixedSizeBinary(16)) {
            return Err(format!(
                "column {name:?} has UUIDs, and a partition needs them as text: give `type={name}=VARCHAR`"
            ));
        }
        if kind.is_nested()
            || matches!(
                kind,
                DataType::Binary | DataType::LargeBinary | DataType::FixedSizeBinary(_)
            )
        {
            return Err(format!(
                "column {name:?} is {sql}, and a partition needs text, a number or a date"
            ));
        }
        Ok(())
    }

    /// Whether both give the same partitions, however those are named.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        self.column.eq_ignore_ascii_case(&other.column) && self.period() == other.period()
    }
}

fn split_call(text: &str) -> Option<(&str, &str)> {
    let (function, argument) = text.trim().strip_suffix(')')?.split_once('(')?;
    Some((function.trim(), argument.trim()))
}

impl fmt::Display for PartitionKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.period() {
            Some(period) => write!(formatter, "{}({})", period.name(), self.column),
            None => formatter.write_str(&self.column),
        }
    }
}

impl From<PartitionKey> for Stored {
    fn from(PartitionKey { column, values }: PartitionKey) -> Self {
        match values {
            Values::Text => Self::Text(column),
            Values::Dates => Self::Typed { column, values: "date".into() },
            Values::Periods(period) => Self::Typed { column, values: period.name().into() },
        }
    }
}

impl TryFrom<Stored> for PartitionKey {
    type Error = String;

    fn try_from(stored: Stored) -> Result<Self, String> {
        Ok(match stored {
            Stored::Text(column) => Self { column, values: Values::Text },
            Stored::Typed { column, values } if values == "date" => {
                Self { column, values: Values::Dates }
            }
            Stored::Typed { column, values } => match Period::named(&values) {
                Some(period) => Self { column, values: Values::Periods(period) },
                None => return Err(format!("a key cannot have the values {values:?}")),
            },
        })
    }
}
