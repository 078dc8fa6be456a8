//! What a query asks of one table, in the terms that decide what is read.

use std::collections::BTreeSet;
use std::sync::Arc;

use geoshard_io::Bounds;

use super::time::Unit;

/// A column and the members under it, in lower case.
pub(crate) type Path = Vec<String>;

/// One read of one table.
pub(crate) struct Scan {
    /// The table as the query names it, after any views that lead to it.
    pub(crate) names: Vec<TableName>,
    pub(crate) columns: Columns,
    pub(crate) filter: Filter,
    /// The keys that the table's own path fixes, as in `lake/country=DE/*.parquet`.
    pub(crate) path_keys: Vec<(String, String)>,
    /// The rows after which the query needs no more.
    pub(crate) limit: Option<u64>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum TableName {
    Dotted(Path),
    /// Of files that are read in place.
    Location(String),
}

#[derive(Clone, Default)]
pub(crate) struct Columns {
    pub(crate) named: BTreeSet<Path>,
    /// Every column but these, as `*` asks.
    pub(crate) all_but: Option<Vec<String>>,
}

/// A condition that every wanted row meets. It may let more rows through than the query does.
#[derive(Clone, Default)]
pub(crate) enum Filter {
    #[default]
    Any,
    All(Vec<Filter>),
    Either(Vec<Filter>),
    Atom(Box<Atom>),
}

/// A test of one column against constants.
#[derive(Clone)]
pub(crate) struct Atom {
    pub(crate) column: Path,
    /// What is done to the column first, from the inside out.
    pub(crate) wraps: Vec<Wrap>,
    pub(crate) test: Test,
    /// Whether the query states it as the negation of its opposite.
    pub(crate) negated: bool,
    /// `None` where an alias or a `NOT` lies between the predicate and its table.
    pub(crate) origin: Option<Arc<Origin>>,
}

/// A predicate as the query spells it.
pub(crate) struct Origin {
    pub(crate) text: String,
    /// The parts of its column's name, with their quotes and any table before them.
    pub(crate) column: Vec<String>,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Wrap {
    Lower,
    Upper,
    Trim,
    /// The characters to skip, and how many to take.
    Substring(usize, usize),
    ToText,
    ToNumber,
    ToDate,
    /// `date_trunc`.
    Truncate(Unit),
    Year,
    /// A member that is named as `bbox['xmin']`.
    Subscript,
    /// A geometry that is only given its type or its CRS.
    Decode,
    /// A geometry's least, greatest or only x (0) or y (1).
    Ordinate(usize),
    Other,
}

#[derive(Clone)]
pub(crate) enum Test {
    Among(Vec<Value>),
    Outside(Vec<Value>),
    /// Each end, and whether it is included.
    Between(Option<(Value, bool)>, Option<(Value, bool)>),
    Like {
        pattern: String,
        ignore_case: bool,
    },
    Null,
    /// The geometry's box meets this one, if the log tells it.
    Window(Option<Region>, Spelling),
}

#[derive(Clone, Copy)]
pub(crate) struct Region {
    pub(crate) bounds: Bounds,
    /// Whether the box surely holds all that matches, which on the globe it may not.
    pub(crate) exact: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Spelling {
    /// `ST_Intersects` and its kin.
    Relation,
    /// `&&` or `ST_Intersects_Extent`.
    Boxes,
    /// A comparison on `ST_X` or the like.
    Ordinate,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Value {
    /// `double` if its SQL type is DOUBLE, and not a decimal that takes the column's type.
    Number {
        number: f64,
        double: bool,
    },
    Text(String),
    /// In seconds since 1970.
    Time(f64),
    /// A placeholder, or a constant that only the engine can work out.
    Unknown,
}

impl Value {
    pub(crate) fn number(&self) -> Option<f64> {
        match self {
            Self::Number { number, .. } => Some(*number),
            Self::Text(text) => text.trim().parse().ok().filter(|number: &f64| !number.is_nan()),
            _ => None,
        }
    }

    pub(crate) fn time(&self) -> Option<f64> {
        match self {
            Self::Time(seconds) => Some(*seconds),
            Self::Text(text) => {
                let zone: arrow_array::timezone::Tz = "+00:00".parse().ok()?;
                let time = arrow_cast::parse::string_to_datetime(&zone, text.trim()).ok()?;
                Some(time.timestamp_micros() as f64 / 1e6)
            }
            _ => None,
        }
    }
}

impl Test {
    pub(crate) fn values(&self) -> impl Iterator<Item = &Value> {
        let (listed, ends): (&[Value], _) = match self {
            Self::Among(values) | Self::Outside(values) => (values, [None, None]),
            Self::Between(low, high) => (&[], [low.as_ref(), high.as_ref()]),
            _ => (&[], [None, None]),
        };
        listed.iter().chain(ends.into_iter().flatten().map(|(value, _)| value))
    }

    /// The text that all matches of a pattern start with, if there is any.
    pub(crate) fn prefix(&self) -> Option<&str> {
        let Self::Like { pattern, ignore_case: false } = self else { return None };
        pattern.split(['%', '_', '\\']).next().filter(|prefix| !prefix.is_empty())
    }
}

impl Atom {
    /// The unit that it rounds a time down to, if it does nothing else.
    pub(crate) fn rounding(&self) -> Option<Unit> {
        match self.wraps[..] {
            [Wrap::ToDate] => Some(Unit::DAY),
            [Wrap::Truncate(unit)] => Some(unit),
            _ => None,
        }
    }

    /// Whether it rounds a time in a way that every DuckDB turns into bounds on the time itself.
    pub(crate) fn is_time_range(&self) -> bool {
        match (&self.wraps[..], &self.test) {
            ([Wrap::ToDate | Wrap::Truncate(_)], Test::Among(values)) => values.len() == 1,
            ([Wrap::Truncate(_)], Test::Between(..)) => true,
            _ => false,
        }
    }

    /// Whether a function hides the column's own values from the test.
    pub(crate) fn is_wrapped(&self) -> bool {
        self.wraps.iter().any(|wrap| !matches!(wrap, Wrap::Subscript | Wrap::Decode))
    }
}

impl Filter {
    pub(crate) fn all(parts: impl IntoIterator<Item = Self>) -> Self {
        let mut flat = Vec::new();
        for part in parts {
            match part {
                Self::Any => {}
                Self::All(inner) if flat.is_empty() => flat = inner,
                Self::All(inner) => flat.extend(inner),
                other => flat.push(other),
            }
        }
        if flat.len() > 1 { Self::All(flat) } else { flat.pop().unwrap_or_default() }
    }

    pub(crate) fn either(arms: impl IntoIterator<Item = Self>) -> Self {
        let mut flat = Vec::new();
        for arm in arms {
            match arm {
                Self::Any => return Self::Any,
                Self::Either(inner) if flat.is_empty() => flat = inner,
                Self::Either(inner) => flat.extend(inner),
                other => flat.push(other),
            }
        }
        if flat.len() > 1 { Self::Either(flat) } else { flat.pop().unwrap_or_default() }
    }

    /// The same with each atom replaced. One that gives `None` lets every row through.
    pub(crate) fn map(&self, change: &impl Fn(&Atom) -> Option<Atom>) -> Self {
        match self {
            Self::Any => Self::Any,
            Self::All(parts) => Self::all(parts.iter().map(|part| part.map(change))),
            Self::Either(arms) => Self::either(arms.iter().map(|arm| arm.map(change))),
            Self::Atom(atom) => change(atom).map_or(Self::Any, |atom| Self::Atom(atom.into())),
        }
    }

    pub(crate) fn conjuncts(&self) -> &[Self] {
        match self {
            Self::Any => &[],
            Self::All(parts) => parts,
            other => std::slice::from_ref(other),
        }
    }

    pub(crate) fn atoms(&self) -> Vec<&Atom> {
        match self {
            Self::Any => Vec::new(),
            Self::All(parts) | Self::Either(parts) => parts.iter().flat_map(Self::atoms).collect(),
            Self::Atom(atom) => vec![atom],
        }
    }
}

impl Columns {
    pub(crate) fn all() -> Self {
        Self { named: BTreeSet::new(), all_but: Some(Vec::new()) }
    }

    pub(crate) fn has_all_of(&self, name: &str) -> bool {
        self.all_but.as_ref().is_some_and(|left_out| !left_out.iter().any(|other| other == name))
    }

    pub(crate) fn add_all_but(&mut self, left_out: &[String]) {
        self.all_but
            .get_or_insert_with(|| left_out.to_vec())
            .retain(|name| left_out.contains(name));
    }
}

impl TableName {
    /// Whether a user would call it `wanted`: by the end of its name, or by a part of its path.
    pub(crate) fn is(&self, wanted: &str) -> bool {
        let wanted = wanted.to_lowercase().replace(['"', '`'], "");
        match self {
            Self::Dotted(parts) => parts.iter().rev().zip(wanted.rsplit('.')).all(|(a, b)| a == b),
            Self::Location(path) => {
                let path = path.to_lowercase();
                let stem =
                    |part: &str| part.rsplit_once('.').is_some_and(|(stem, _)| stem == wanted);
                (wanted.contains(['/', '=']) && path.contains(wanted.trim_start_matches("./")))
                    || path.split(['/', '\\', '=']).any(|part| part == wanted || stem(part))
            }
        }
    }
}

impl std::fmt::Display for TableName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Dotted(parts) => f.write_str(&parts.join(".")),
            // A query string may hold a token.
            Self::Location(path) => f.write_str(path.split('?').next().unwrap_or_default()),
        }
    }
}
