use std::sync::Arc;

use geoshard_core::{
    Claim, DeliveryId, GeoJson, Record, RecordFormat, Rejection, RejectionKind, Split, json_line,
};

use crate::error::{Result, WrongOption};
use crate::{ClaimStore, claims};

const LEAST_BUDGET: usize = 256;

/// Fits records to a budget of bytes. Threads can share one.
#[derive(Clone)]
pub struct Chunker {
    pub(crate) budget: usize,
    pub(crate) store: Option<Arc<dyn ClaimStore>>,
    format: Arc<dyn RecordFormat>,
    /// How a user gets a larger budget.
    pub(crate) remedy: &'static str,
}

/// How a record that does not fit one message travels.
#[derive(Debug)]
pub(crate) enum Large {
    Chunks(Split),
    Claimed(Claim),
}

impl Chunker {
    /// With a `store`, a record that cannot be chunked goes there, and a pointer takes its place.
    ///
    /// # Errors
    /// If the budget is under 256 bytes.
    pub fn new(budget: usize, store: Option<Arc<dyn ClaimStore>>) -> Result<Self> {
        if budget < LEAST_BUDGET {
            return Err(WrongOption::MessageSize { least: LEAST_BUDGET, given: budget }.into());
        }
        Ok(Self { budget, store, format: Arc::new(GeoJson), remedy: "raise `budget=`" })
    }

    /// Also cuts records of this format, and not only GeoJSON.
    #[must_use]
    pub fn with_format(self, format: Arc<dyn RecordFormat>) -> Self {
        Self { format, ..self }
    }

    pub(crate) fn with_budget(&self, budget: usize) -> Self {
        Self { budget, ..self.clone() }
    }

    /// Appends a record as lines that each fit the budget, newline included. Any JSON that fits is
    /// passed through. `position` tells equal records in one input apart.
    ///
    /// # Errors
    /// [`Rejected`](crate::TopicError::Rejected) if it is not JSON, or is too large and fails validation or cannot be
    /// cut. Otherwise, the claim store's.
    pub fn write_lines(&self, bytes: &[u8], position: u64, out: &mut Vec<u8>) -> Result<()> {
        let mut write = |line: &str| {
            out.extend_from_slice(line.as_bytes());
            out.push(b'\n');
        };
        if bytes.len() < self.budget {
            return Ok(json_line(bytes).map(|line| write(&line))?);
        }
        let record = self.format.parse(bytes)?;
        let line = record.line();
        if line.len() < self.budget {
            write(&line);
            return Ok(());
        }
        match self.fit(&record, line.as_bytes(), 1)? {
            Large::Chunks(split) => {
                let group = DeliveryId::new((record.content_id() >> 64) as u64, position);
                split.chunks(group).for_each(|chunk| write(&chunk));
            }
            Large::Claimed(claim) => {
                claims::store(self.store.as_deref(), &claim, line.as_bytes())?;
                write(&claim.to_string());
            }
        }
        Ok(())
    }

    /// `value` is what a claim store would get, and `overhead` what a message adds to it.
    pub(crate) fn fit(
        &self,
        record: &Record<'_>,
        value: &[u8],
        overhead: usize,
    ) -> Result<Large, Rejection> {
        let room = self.budget.saturating_sub(overhead);
        let too_large = |reason: String| Rejection::new(RejectionKind::TooLarge, reason);
        let fault = match Split::new(record, room) {
            Ok(split) => return Ok(Large::Chunks(split)),
            Err(fault) => fault,
        };
        let claim = Claim::new(value, record.geometry().bbox());
        let (budget, remedy) = (self.budget, self.remedy);
        match self.store {
            _ if claim.to_string().len() > room && overhead > LEAST_BUDGET => {
                Err(too_large(format!(
                    "the key, event id and covering take {overhead} of a message's {budget} bytes: {remedy}, or give a coarser `cover=`"
                )))
            }
            Some(_) if claim.to_string().len() <= room => Ok(Large::Claimed(claim)),
            _ => Err(too_large(format!(
                "{fault}: give `claim_store=`, {remedy}, or simplify the geometry"
            ))),
        }
    }
}
