//! The module `geoshard._native`. The package in `python/` gives it its public names and docstrings.
//!
//! Keywords become the typed options of `geoshard-jobs`, and reports leave as JSON text.

mod chunks;
mod consumer;
mod error;
mod inputs;
mod json;
mod keywords;
mod lakes;
mod observer;
mod plan;
mod producer;
mod record;
mod spark;
mod tables;
mod topics;
mod worker;

use std::ffi::OsString;

use pyo3::prelude::*;

/// Runs the `geoshard` command, and gives its exit status.
#[pyfunction]
fn run_command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| geoshard::main(arguments))
}

/// The message without passwords or control characters.
#[pyfunction]
fn printable(message: &str) -> String {
    geoshard_core::printable(message)
}

#[pymodule]
mod _native {
    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_export]
    use super::{
        chunks::{Assembler, Chunker},
        consumer::Consumer,
        inputs::{compare, normalize},
        lakes::{
            advise, check, compact, condition, delete, expire, in_catalog, info, read, scan, write,
        },
        plan::Plan,
        printable,
        producer::{Producer, produce},
        record::{Columns, geojson},
        run_command,
        spark::{Driver, Task},
        tables::{Adapter, Saver},
        topics::{
            Monitor, abort_migration, dismiss_dead_letters, finish_migration, list_dead_letters,
            migration_status, replay_dead_letters, start_migration,
        },
    };
}

/// Python aligns an object to 16 bytes. A class that needs more, as one with SIMD vectors does, would crash
/// at some addresses and not at others. Such a field goes in a `Box`.
macro_rules! assert_aligned {
    ($($class:ty),+ $(,)?) => {
        $(const _: () = assert!(align_of::<$class>() <= 16);)+
    };
}

assert_aligned!(
    chunks::Chunker,
    chunks::Assembler,
    consumer::Consumer,
    plan::Plan,
    producer::Producer,
    record::Columns,
    spark::Driver,
    spark::Task,
    tables::Adapter,
    tables::Saver,
    topics::Monitor,
);
