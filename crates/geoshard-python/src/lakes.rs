//! The lake commands.

use geoshard::embed::{Words, lakes};
use pyo3::prelude::*;

use crate::error::Result;
use crate::worker::interruptibly;

#[pyfunction]
pub fn advise(py: Python<'_>, words: Words) -> Result<(String, u64)> {
    interruptibly(py, |cancelled| lakes::advise(words, cancelled))
}

#[pyfunction]
pub fn write(py: Python<'_>, words: Words) -> Result<String> {
    interruptibly(py, |cancelled| lakes::write(words, cancelled))
}

#[pyfunction]
pub fn condition(py: Python<'_>, words: Words) -> Result<String> {
    interruptibly(py, |_| lakes::condition(words))
}

#[pyfunction]
pub fn scan(py: Python<'_>, words: Words) -> Result<String> {
    interruptibly(py, |_| lakes::scan(words))
}

#[pyfunction]
pub fn check(py: Python<'_>, words: Words) -> Result<String> {
    interruptibly(py, |_| lakes::check(words))
}
