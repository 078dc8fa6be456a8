//! The `geoshard` command: arguments, progress and tables over the geoshard libraries.
//!
//! It has no API. Depend on `geoshard-jobs`, which has each command as a function.

mod area_flags;
mod cli;
mod commands;
mod compare_table;
#[doc(hidden)]
pub mod embed;
mod exit;
mod files;
mod format_flags;
mod input;
mod learning;
mod pipe;
mod plan_flags;
mod plan_table;
mod rejects;
mod report;
mod signals;
mod strategy_flags;
mod terminal;
mod topic_flags;
mod topic_input;
mod values;
mod wording;
