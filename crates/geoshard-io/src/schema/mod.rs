//! The one type of a column that several inputs and a lake each have their own for, and its values in that type.
//!
//! Nothing here reads a file. Every input's column is merged at once, so their order cannot matter.

mod cast;
mod changes;
mod column;
mod forms;
mod from_text;
mod marks;
mod measure;
mod merge;
mod names;
mod scalars;

pub use cast::narrow;
pub(crate) use cast::{convert, either, to_json, to_text, without_nanoseconds};
pub(crate) use changes::{changes, is_renamed, respelled, turned_to_text};
pub(crate) use column::{Column, Content, Origin, Role};
pub(crate) use forms::{plain, plain_schema};
pub(crate) use marks::Marks;
pub(crate) use merge::{Clash, MOST_MEMBERS, Merger};
pub(crate) use names::{Twins, group, is_same_name};
