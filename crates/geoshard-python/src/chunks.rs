//! Cutting a large record into chunks, and joining them.

use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use geoshard_core::Unfinished;
use geoshard_io::JsonConverter;
use geoshard_jobs::records::ChunkOptions;
use geoshard_jobs::{JsonRecords, options, units};
use geoshard_stream::{self as stream, Assembled};
use pyo3::prelude::*;

use crate::error::{Result, kind_of};
use crate::keywords::Keywords;
use crate::record::json_of;

#[pyclass(frozen, module = "geoshard._native")]
pub struct Chunker(stream::Chunker, Option<Box<JsonConverter>>);

#[pymethods]
impl Chunker {
    #[new]
    fn new(keywords: Keywords<'_>) -> Result<Self> {
        let options =
            options!(ChunkOptions { budget: keywords.with("budget", units::size_in_memory)? });
        let read = keywords.read()?;
        let JsonRecords { format, converter, .. } = JsonRecords::new("the record", None, &read)?;
        Ok(Self(
            options.chunker(&keywords.topics()?)?.with_format(format),
            read.crs.map(|_| converter.into()),
        ))
    }

    /// Each line ends with a newline.
    fn lines(&self, record: &Bound<'_, PyAny>, position: u64) -> Result<Vec<u8>> {
        let (json, mut lines) = (json_of(record, true)?, Vec::new());
        let reprojected = self.1.as_ref().map(|converter| converter.convert(&json)).transpose()?;
        let json = reprojected.flatten().map_or(json, Into::into);
        record.py().detach(|| self.0.write_lines(&json, position, &mut lines))?;
        Ok(lines)
    }
}

/// The reason, its kind, and the chunks that had come.
type GivenUp = (String, String, Vec<String>);

fn given_up(Unfinished { rejection, fragments, .. }: Unfinished<()>) -> GivenUp {
    (rejection.to_string(), kind_of(&rejection), fragments)
}

#[pyclass(frozen, module = "geoshard._native")]
pub struct Assembler {
    assembler: Mutex<stream::Assembler>,
    started: Instant,
}

impl Assembler {
    /// With the GIL released, since a claim is fetched from its store.
    fn with<R: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut stream::Assembler) -> R + Send,
    ) -> R {
        py.detach(|| work(&mut self.assembler.lock().unwrap_or_else(PoisonError::into_inner)))
    }
}

#[pymethods]
impl Assembler {
    #[new]
    fn new(keywords: Keywords<'_>) -> Result<Self> {
        let options = keywords.topics()?.assembly(&keywords.assembly()?);
        Ok(Self { assembler: stream::Assembler::new(options).into(), started: Instant::now() })
    }

    /// The whole record if there is one now, and the group that this message has ruined, if any.
    fn add(&self, py: Python<'_>, message: &[u8]) -> Result<(Option<Vec<u8>>, Option<GivenUp>)> {
        match self.with(py, |assembler| assembler.add(message, (), self.started.elapsed()))? {
            Assembled::Passed => Ok((Some(message.to_vec()), None)),
            Assembled::Whole(whole) => Ok((Some(whole), None)),
            Assembled::Rejected(rejection) => Err(rejection.into()),
            Assembled::Failed(unfinished) => Ok((None, Some(given_up(unfinished)))),
            _ => Ok((None, None)),
        }
    }

    /// A group that has waited too long, or has no room.
    fn expire(&self, py: Python<'_>) -> Option<GivenUp> {
        self.with(py, |assembler| assembler.expire(self.started.elapsed())).map(given_up)
    }

    /// Any group that is unfinished.
    fn finish(&self, py: Python<'_>) -> Option<GivenUp> {
        self.with(py, stream::Assembler::finish).map(given_up)
    }
}
