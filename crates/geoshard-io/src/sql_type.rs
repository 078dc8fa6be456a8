//! Arrow's types under SQL's names, as DuckDB spells them.

use std::fmt;
use std::str::FromStr;

use arrow_schema::DataType::{self, *};
use arrow_schema::TimeUnit;

/// The name of a type in messages. Types that differ only in how Arrow lays them out have one name.
pub fn sql_type(data_type: &DataType) -> String {
    let with_unit = |name: &str, unit: &TimeUnit| match unit {
        TimeUnit::Second => format!("{name}_S"),
        TimeUnit::Millisecond => format!("{name}_MS"),
        TimeUnit::Microsecond => name.to_owned(),
        TimeUnit::Nanosecond => format!("{name}_NS"),
    };
    match data_type {
        Null => "NULL".into(),
        Boolean => "BOOLEAN".into(),
        Int8 => "TINYINT".into(),
        Int16 => "SMALLINT".into(),
        Int32 => "INTEGER".into(),
        Int64 => "BIGINT".into(),
        UInt8 => "UTINYINT".into(),
        UInt16 => "USMALLINT".into(),
        UInt32 => "UINTEGER".into(),
        UInt64 => "UBIGINT".into(),
        Float16 => "FLOAT16".into(),
        Float32 => "FLOAT".into(),
        Float64 => "DOUBLE".into(),
        Decimal32(precision, scale)
        | Decimal64(precision, scale)
        | Decimal128(precision, scale)
        | Decimal256(precision, scale) => format!("DECIMAL({precision},{scale})"),
        Utf8 | LargeUtf8 | Utf8View => "VARCHAR".into(),
        Binary | LargeBinary | BinaryView => "BLOB".into(),
        FixedSizeBinary(length) => format!("BINARY({length})"),
        Date32 | Date64 => "DATE".into(),
        Timestamp(unit, None) => with_unit("TIMESTAMP", unit),
        Timestamp(unit, Some(_)) => with_unit("TIMESTAMPTZ", unit),
        Time32(unit) | Time64(unit) => with_unit("TIME", unit),
        Duration(unit) => with_unit("DURATION", unit),
        Interval(_) => "INTERVAL".into(),
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) => {
            format!("{}[]", sql_type(item.data_type()))
        }
        FixedSizeList(item, size) => format!("{}[{size}]", sql_type(item.data_type())),
        Struct(members) => {
            let members = members
                .iter()
                .map(|member| format!("{} {}", member.name(), sql_type(member.data_type())));
            format!("STRUCT({})", Vec::from_iter(members).join(", "))
        }
        Map(entries, _) => {
            let Struct(pair) = entries.data_type() else { return "MAP".into() };
            let types = Vec::from_iter(pair.iter().map(|half| sql_type(half.data_type())));
            format!("MAP({})", types.join(", "))
        }
        Union(..) => "UNION".into(),
        Dictionary(_, values) => sql_type(values),
        RunEndEncoded(_, values) => sql_type(values.data_type()),
    }
}

/// The type that a column is to have in a [`Table`](crate::Table), parsed from text such as `zip=VARCHAR` or
/// `fare.total=DECIMAL(9,2)`.
#[derive(Debug, Clone, PartialEq)]
pub struct ColumnType {
    pub(crate) path: String,
    pub(crate) data_type: DataType,
}

impl ColumnType {
    /// Whether it is for the column or member at this path.
    #[doc(hidden)]
    pub fn is_for(&self, path: &str) -> bool {
        crate::schema::is_same_name(&self.path, path)
    }
}

impl FromStr for ColumnType {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (path, name) = text
            .rsplit_once('=')
            .filter(|(path, _)| !path.trim().is_empty())
            .ok_or("give a column and its type, as in zip=VARCHAR")?;
        let name = name.split_whitespace().collect::<String>().to_ascii_uppercase();
        let data_type = parse_type(&name).ok_or(
            "the types are VARCHAR, BOOLEAN, TINYINT, SMALLINT, INTEGER, BIGINT and their unsigned forms such as \
             UBIGINT, FLOAT, DOUBLE, DECIMAL(p,s) of up to 38 digits, DATE, TIME, TIMESTAMP, TIMESTAMPTZ, \
             and lists such as DOUBLE[]",
        )?;
        Ok(Self { path: path.trim().to_owned(), data_type })
    }
}

impl fmt::Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.path, sql_type(&self.data_type))
    }
}

/// Lists in lists are read by recursion.
const DEEPEST: usize = 16;

/// `name` is in upper case, and has no spaces.
fn parse_type(name: &str) -> Option<DataType> {
    use TimeUnit::*;
    if let Some(item) = name.strip_suffix("[]") {
        let item = Some(item).filter(|item| item.matches('[').count() < DEEPEST)?;
        return Some(DataType::new_list(parse_type(item)?, true));
    }
    if let Some(("DECIMAL" | "NUMERIC", size)) = name.split_once('(') {
        let size = size.strip_suffix(')')?;
        let (precision, scale) = size.split_once(',').unwrap_or((size, "0"));
        let (precision, scale): (u8, u8) = (precision.parse().ok()?, scale.parse().ok()?);
        let is_valid = (1..=38).contains(&precision) && scale <= precision;
        return is_valid.then_some(Decimal128(precision, scale.cast_signed()));
    }
    let utc = || Some("UTC".into());
    Some(match name {
        "VARCHAR" | "TEXT" | "STRING" => Utf8,
        "BOOLEAN" | "BOOL" => Boolean,
        "TINYINT" => Int8,
        "SMALLINT" => Int16,
        "INTEGER" | "INT" => Int32,
        "BIGINT" => Int64,
        "UTINYINT" => UInt8,
        "USMALLINT" => UInt16,
        "UINTEGER" => UInt32,
        "UBIGINT" => UInt64,
        "FLOAT" | "REAL" => Float32,
        "DOUBLE" | "DOUBLEPRECISION" => Float64,
        "DATE" => Date32,
        "TIME" => Time64(Microsecond),
        "TIMESTAMP" | "DATETIME" | "TIMESTAMP_NTZ" | "TIMESTAMPWITHOUTTIMEZONE" => {
            Timestamp(Microsecond, None)
        }
        "TIMESTAMP_MS" => Timestamp(Millisecond, None),
        "TIMESTAMP_NS" => Timestamp(Nanosecond, None),
        "TIMESTAMPTZ" | "TIMESTAMPWITHTIMEZONE" => Timestamp(Microsecond, utc()),
        "TIMESTAMPTZ_MS" => Timestamp(Millisecond, utc()),
        "TIMESTAMPTZ_NS" => Timestamp(Nanosecond, utc()),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_is_shown_as_it_is_given() {
        for text in ["a=b=VARCHAR", "a.b=DECIMAL(9,2)", "at=TIMESTAMPTZ_NS", "l=UBIGINT[][]"] {
            assert_eq!(text.parse::<ColumnType>().unwrap().to_string(), text);
        }
        let spaced: ColumnType = "at = timestamp with time zone".parse().unwrap();
        assert_eq!(spaced.to_string(), "at=TIMESTAMPTZ");
        for text in ["a", "=INT", "a=", "a=DECIMAL", "a=DECIMAL(39,0)", "a=DECIMAL(2,3)"] {
            assert!(text.parse::<ColumnType>().is_err(), "{text}");
        }
    }
}
