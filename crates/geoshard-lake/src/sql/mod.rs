//! From the text of a statement to the tables that it reads, with their columns and filters.
//!
//! Each module uses only those to its right:
//!
//! ```text
//! statement → scans → inline → relations → predicate → operand → constant → syntax → filter → time
//! statement → definitions → relations
//! statement → respell, splice → dialect
//! ```

mod constant;
mod definitions;
mod dialect;
mod filter;
mod inline;
mod operand;
mod predicate;
mod relations;
mod respell;
mod scans;
mod splice;
mod statement;
mod syntax;
mod time;

pub(crate) use definitions::Definitions;
pub(crate) use dialect::Flavour;
pub(crate) use filter::{Atom, Filter, Scan, Spelling, TableName, Test, Value, Wrap};
pub(crate) use splice::splice;
pub(crate) use statement::{MOST_STATEMENT_BYTES, STACK_BYTES, Statement, parse};
pub(crate) use time::Unit;
