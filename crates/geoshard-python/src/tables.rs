//! Arrow batches, as they come from Python.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::{ArrayRef, Int32Array, RecordBatch, StringArray};
use geoshard_io::{Location, Table, memory};
use pyo3::prelude::*;
use pyo3_arrow::{PyRecordBatch, PySchema};

use crate::error::Result;
use crate::keywords::Keywords;
use crate::plan::Plan;
use crate::worker::closed;

/// Reads the batches of one table, in order.
#[pyclass(module = "geoshard._native")]
pub struct Adapter(Mutex<memory::Adapter>);

impl Adapter {
    pub fn get(&mut self) -> &mut memory::Adapter {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}

#[pymethods]
impl Adapter {
    #[new]
    fn new(name: &str, schema: PySchema, keywords: Keywords<'_>) -> Result<Self> {
        Ok(Self(memory::Adapter::new(name, &schema.into_inner(), keywords.read()?)?.into()))
    }

    /// The columns of a saved table that only repeat a lake's covering or keys.
    #[staticmethod]
    fn layout_columns(
        py: Python<'_>,
        path: PathBuf,
        keywords: Keywords<'_>,
    ) -> Result<Vec<String>> {
        let input = Location::from(path).read_as(keywords.read()?);
        Ok(py.detach(|| Table::open(&[input], &mut |_| Ok(())))?.layout_columns())
    }

    fn notes(&mut self) -> Vec<String> {
        self.get().notes()
    }

    /// Each row's key, partition and error.
    fn route<'py>(
        &mut self,
        py: Python<'py>,
        batch: PyRecordBatch,
        plan: &Plan,
    ) -> Result<Bound<'py, PyAny>> {
        let (adapter, batch) = (self.get(), batch.into_inner());
        let routed = py.detach(|| -> Result<_> {
            let routes = plan
                .with_partitioner(|partitioner| adapter.route(&batch, &plan.plan, partitioner))?;
            let passed = || routes.iter().map(|route| route.as_ref().ok());
            let keys = Vec::from_iter(passed().map(|route| route.map(|route| route.key())));
            let keys =
                keys.iter().map(|key| Some(key.as_ref().filter(|key| key.is_some())?.as_str()));
            let partitions = passed().map(|route| Some(route?.partition().cast_signed()));
            let errors = routes.iter().map(|route| route.as_ref().err().map(ToString::to_string));
            Ok(RecordBatch::try_from_iter_with_nullable([
                ("key", Arc::new(StringArray::from_iter(keys)) as ArrayRef, true),
                ("partition", Arc::new(Int32Array::from_iter(partitions)), true),
                ("error", Arc::new(StringArray::from_iter(errors)), true),
            ])?)
        })?;
        Ok(PyRecordBatch::new(routed).into_pyarrow(py)?)
    }
}

/// Saves batches as a file, for work that reads its input more than once.
#[pyclass(module = "geoshard._native")]
pub struct Saver(Mutex<Option<memory::Saver>>);

impl Saver {
    fn get(&mut self) -> &mut Option<memory::Saver> {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}

#[pymethods]
impl Saver {
    #[new]
    fn new(path: PathBuf, schema: PySchema) -> Result<Self> {
        Ok(Self(Some(memory::Saver::create(&path, &schema.into_inner())?).into()))
    }

    fn write(&mut self, py: Python<'_>, batch: PyRecordBatch) -> Result<()> {
        let (saver, batch) = (self.get().as_mut().ok_or_else(closed)?, batch.into_inner());
        Ok(py.detach(|| saver.write(&batch))?)
    }

    fn close(&mut self, py: Python<'_>) -> Result<()> {
        let saver = self.get().take().ok_or_else(closed)?;
        Ok(py.detach(|| saver.close())?)
    }
}
