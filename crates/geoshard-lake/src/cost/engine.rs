//! What each engine prunes on, and what a footer costs it. The rules were measured: see docs/advice.md.

use serde::Serialize;

use super::model::{Column, Domain, File, Schema};
use super::ordered;
use crate::sql::{Atom, Spelling, Test, Value, Wrap};

/// Whose reads are estimated.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Engine {
    /// DuckDB 1.5.
    #[default]
    DuckDb,
    /// SedonaDB 0.5.
    Sedona,
    /// A reader that uses every statistic, and looks through no function.
    Generic,
    /// DuckDB 2.0.
    DuckDb2,
}

/// Why an engine cannot use statistics for a predicate.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Obstacle {
    Function,
    WrongType,
    /// A DOUBLE makes DuckDB widen a column of floats.
    Double,
    Subscript,
    /// A spatial test that this engine does not prune on.
    Spelling,
    /// The lake has no statistics of that kind, or the test is one that none can answer.
    Unanswerable,
}

const SEDONA_TAIL_BYTES: f64 = 512.0 * 1024.0;

/// DuckDB reads 256 bytes for a page's header, and then the page from the header's true end.
const DUCKDB_PAGE_BYTES: f32 = 236.0;

impl Engine {
    /// Its name in reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::DuckDb => "duckdb",
            Self::DuckDb2 => "duckdb2",
            Self::Sedona => "sedona",
            Self::Generic => "generic",
        }
    }

    /// The oldest release of the same engine. All of its releases find and read files alike.
    pub(crate) fn family(self) -> Self {
        if self == Self::DuckDb2 { Self::DuckDb } else { self }
    }

    pub(crate) fn is_duckdb(self) -> bool {
        self.family() == Self::DuckDb
    }

    pub(crate) fn chunk_bytes(self, stored: f32, pages: f32) -> f32 {
        if self.is_duckdb() { stored + pages * DUCKDB_PAGE_BYTES } else { stored }
    }

    pub(super) fn footer_bytes(self, file: &File) -> f64 {
        match self {
            Self::Sedona => file.footer.max(SEDONA_TAIL_BYTES).min(file.size),
            Self::DuckDb | Self::DuckDb2 | Self::Generic => file.footer + 8.0,
        }
    }

    /// Whether it opens a file that the query's keys rule out, to learn the table's columns.
    pub(super) fn opens_regardless(self, is_first: bool) -> bool {
        self == Self::Sedona || (self.is_duckdb() && is_first)
    }

    /// Whether it works out a function for each directory's value.
    pub(crate) fn evaluates_keys(self) -> bool {
        self != Self::Generic
    }

    pub(crate) fn obstacle(
        self,
        atom: &Atom,
        column: &Column,
        schema: &Schema,
    ) -> Option<Obstacle> {
        let is_member = column.path.len() > 1;
        let is_double = |value: &Value| matches!(value, Value::Number { double: true, .. });
        let is_misfit =
            |value: &Value| *value != Value::Unknown && column.number_for(value).is_none();
        Some(match (&atom.test, self) {
            (Test::Window(..), _) if schema.covering.is_none() && !schema.has_native_statistics => {
                Obstacle::Unanswerable
            }
            (Test::Window(_, Spelling::Ordinate), _) => Obstacle::Function,
            (_, Self::DuckDb2) if ordered::spans(atom, column).is_some() => return None,
            (_, Self::DuckDb) if atom.is_time_range() && ordered::spans(atom, column).is_some() => {
                return None;
            }
            _ if atom.is_wrapped()
                && !(atom.wraps == [Wrap::ToText] && column.domain == Domain::Text) =>
            {
                Obstacle::Function
            }
            (Test::Window(..), Self::Generic) => return None,
            (Test::Window(_, Spelling::Boxes), Self::DuckDb | Self::DuckDb2)
                if schema.has_native_statistics && atom.wraps.is_empty() =>
            {
                return None;
            }
            (Test::Window(_, Spelling::Relation), Self::Sedona) if atom.wraps.is_empty() => {
                return None;
            }
            (Test::Window(..), _) => Obstacle::Spelling,
            _ if column.domain == Domain::Other => Obstacle::Unanswerable,
            _ if atom.test.values().any(is_misfit) => Obstacle::WrongType,
            (_, Self::Sedona) if column.axis.is_some() => Obstacle::Spelling,
            (Test::Like { .. }, _)
                if column.key.is_none()
                    && (self == Self::Sedona || atom.test.prefix().is_none()) =>
            {
                Obstacle::Unanswerable
            }
            (_, Self::Sedona) if is_member => Obstacle::Unanswerable,
            (_, Self::DuckDb) if atom.wraps.contains(&Wrap::Subscript) => Obstacle::Subscript,
            (_, Self::DuckDb) if is_member && atom.negated => Obstacle::Unanswerable,
            (_, Self::DuckDb | Self::DuckDb2)
                if column.is_float32 && atom.test.values().any(is_double) =>
            {
                Obstacle::Double
            }
            _ => return None,
        })
    }
}
