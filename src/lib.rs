//! The `geoshard` command: arguments, progress and tables over the geoshard libraries.
//!
//! It has no API. Depend on `geoshard-jobs`, which has each command as a function.

mod area_flags;
mod cli;
mod commands;
mod compare_table;
mod exit;
mod format_flags;
mod input_flags;
mod output;
mod pipe;
mod plan_flags;
mod plan_table;
mod prometheus;
mod report;
mod service;
mod signals;
mod strategy_flags;
mod terminal;
mod topic_flags;
mod values;
mod wording;

/// For the binary, and for the command that the Python package installs.
#[doc(hidden)]
pub use cli::main;
