use std::io;

/// Why an input cannot be read any further. A bad record is not one of these.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReadError {
    /// The system could not open or read it.
    #[error("cannot read {name}: {cause}")]
    Io {
        /// The input's name.
        name: String,
        /// What the system said.
        cause: io::Error,
    },
    /// It is cut short or damaged so that records cannot be told apart, or is of another format.
    #[error("{name}: {reason}")]
    Damaged {
        /// The input's name.
        name: String,
        /// What is wrong, and where.
        reason: String,
    },
    /// It is a table of another format, holds one or lies in one.
    #[error(
        "{name}: {root} is {format}, and only its own log says which of its files count. {}",
        match *format {
            crate::other_tables::ICEBERG => "Name that table itself, or choose another folder",
            _ => "Export its rows to Parquet with Spark or DuckDB and give that, or choose another folder",
        }
    )]
    OtherTable {
        /// The input's name.
        name: String,
        /// The table's directory.
        root: String,
        /// What it is, such as `a Delta table`.
        format: &'static str,
    },
}

impl ReadError {
    pub(crate) fn io(name: impl ToString, cause: io::Error) -> Self {
        Self::Io { name: name.to_string(), cause }
    }

    pub(crate) fn damaged(name: impl ToString, reason: impl ToString) -> Self {
        Self::Damaged { name: name.to_string(), reason: reason.to_string() }
    }
}
