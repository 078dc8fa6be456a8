//! The two sides of a write that Spark shares out.

use std::path::PathBuf;

use arrow_array::{ArrayRef, RecordBatch, UInt32Array};
use geoshard_io::{Location, memory};
use geoshard_jobs::lake::begin_distributed_write;
use geoshard_lake::distributed::{self, Survey};
use pyo3::prelude::*;
use pyo3::types::PyIterator;
use pyo3_arrow::{PyRecordBatch, PySchema};

use crate::error::Result;
use crate::keywords::Keywords;
use crate::lakes::{location, write_options};
use crate::tables::Adapter;
use crate::worker::Worker;

/// A [`Survey`]'s members, in order.
type SurveyRow = (Option<String>, u64, u64, f64, Vec<i64>);

#[pyclass(frozen, module = "geoshard._native")]
pub struct Driver(Worker<distributed::Driver>);

#[pymethods]
impl Driver {
    #[new]
    fn new(
        py: Python<'_>,
        name: String,
        schema: PySchema,
        lake: PathBuf,
        reads_files: bool,
        snapshots: Vec<i64>,
        keywords: Keywords<'_>,
    ) -> Result<Self> {
        let (schema, lake, options) =
            (schema.into_inner(), location(lake)?, write_options(&keywords)?);
        let begin = move || {
            let adapter = memory::Adapter::new(&name, &schema, options.read.clone())?;
            Ok(begin_distributed_write(
                adapter.table(),
                &lake,
                &options,
                (reads_files, &snapshots),
            )?)
        };
        Worker::start(py, begin, |_| ()).map(Self)
    }

    fn is_repeat(&self, py: Python<'_>) -> Result<bool> {
        self.0.run(py, |driver| Ok(driver.is_repeat()))
    }

    fn brief(&self, py: Python<'_>) -> Result<String> {
        self.0.run(py, |driver| Ok(driver.brief()))
    }

    fn divide(&self, py: Python<'_>, rows: Vec<SurveyRow>, tasks: u32, exact: bool) -> Result<u32> {
        let surveys =
            Vec::from_iter(rows.into_iter().map(|(value, rows, weight, bytes, positions)| {
                Survey { value, rows, weight, bytes, positions }
            }));
        self.0.run(py, move |driver| Ok(driver.divide(surveys, tasks, exact)?))
    }

    fn commit(&self, py: Python<'_>, reports: Vec<String>) -> Result<Option<String>> {
        self.0
            .finish(py, false, move |driver| Ok(serde_json::to_string(&driver.commit(&reports)?)?))
    }

    /// Removes the staged files, and gives up the lake's lock.
    fn abandon(&self, py: Python<'_>) -> Result<()> {
        self.0.finish(py, false, |_| Ok(())).map(drop)
    }
}

#[pyclass(frozen, module = "geoshard._native")]
pub struct Task(distributed::Task);

fn next_batch(batches: &Py<PyIterator>) -> Option<PyResult<RecordBatch>> {
    Python::attach(|py| {
        let batch = batches.bind(py).clone().next()?;
        Some(batch.and_then(|batch| Ok(batch.extract::<PyRecordBatch>()?.into_inner())))
    })
}

#[pymethods]
impl Task {
    #[new]
    fn new(py: Python<'_>, brief: &str) -> Result<Self> {
        Ok(Self(py.detach(|| distributed::Task::new(brief))?))
    }

    fn survey(
        &self,
        py: Python<'_>,
        adapter: &mut Adapter,
        batches: Py<PyIterator>,
        fraction: f64,
    ) -> Result<Vec<SurveyRow>> {
        let adapter = adapter.get();
        let surveys = py.detach(|| {
            let table = adapter.table().clone();
            let batches = std::iter::from_fn(|| next_batch(&batches));
            self.0.survey(
                &table,
                batches.map(|batch| anyhow::Ok(adapter.adapt(&batch?)?)),
                fraction,
            )
        })?;
        let row = |Survey { value, rows, weight, bytes, positions }| {
            (value, rows, weight, bytes, positions)
        };
        Ok(surveys.into_iter().map(row).collect())
    }

    /// A batch of one column: each row's task.
    fn assign<'py>(
        &self,
        py: Python<'py>,
        adapter: &mut Adapter,
        batch: PyRecordBatch,
    ) -> Result<Bound<'py, PyAny>> {
        let (adapter, batch) = (adapter.get(), batch.into_inner());
        let tasks = py.detach(|| -> Result<_> {
            let adapted = adapter.adapt(&batch)?;
            Ok(self.0.assign(adapter.table(), &adapted)?)
        })?;
        let column: ArrayRef = std::sync::Arc::new(UInt32Array::from(tasks));
        Ok(PyRecordBatch::new(RecordBatch::try_from_iter([("task", column)])?).into_pyarrow(py)?)
    }

    fn write(
        &self,
        py: Python<'_>,
        task: u32,
        rows: PathBuf,
        keywords: Keywords<'_>,
    ) -> Result<String> {
        let rows = Location::from(rows).read_as(keywords.read()?);
        Ok(py.detach(|| self.0.write(task, &rows))?)
    }
}
