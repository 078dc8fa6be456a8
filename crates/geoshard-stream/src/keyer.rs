use geoshard_core::{Cover, GridError, Plan, Record, Rejection, Route};

use crate::envelope::EventId;
use crate::{Chunker, Envelope, Envelopes};

/// Puts records into envelopes under one plan. Threads can share one.
///
/// One from [`Producer::keyer`](crate::Producer::keyer) also cuts large records to fit that topic.
#[derive(Clone)]
pub struct Keyer {
    plan: Plan,
    id_field: Option<String>,
    cover: Option<Cover>,
    pub(crate) chunker: Option<Chunker>,
}

impl Keyer {
    /// Takes each event id from the record's content, and adds no covering.
    pub fn new(plan: Plan) -> Self {
        Self { plan, id_field: None, cover: None, chunker: None }
    }

    /// Takes each event id from this field. See [`Record::field`].
    #[must_use]
    pub fn with_id_field(self, name: impl Into<String>) -> Self {
        Self { id_field: Some(name.into()), ..self }
    }

    /// Adds the cells that each geometry touches, on the plan's grid, as routing hints.
    ///
    /// # Errors
    /// If the grid has no such resolution.
    pub fn with_cover(self, resolution: u8) -> Result<Self, GridError> {
        Ok(Self { cover: Some(Cover::new(self.plan.grid(), resolution)?), ..self })
    }

    /// Only the route, for a record that [`add`](Self::add) would not reject for its id.
    ///
    /// # Errors
    /// If the record lacks the id field.
    #[inline]
    pub fn route(&self, record: &Record<'_>) -> Result<Route, Rejection> {
        if let Some(name) = &self.id_field {
            record.field(name)?;
        }
        Ok(self.plan.route(record))
    }

    /// Routes the record and appends its envelope.
    ///
    /// # Errors
    /// If the record lacks the id field, its covering is past the limit, or it cannot be cut to fit.
    pub fn add(&self, record: &Record<'_>, envelopes: &mut Envelopes) -> Result<(), Rejection> {
        let field = self.id_field.as_ref().map(|name| record.field(name)).transpose()?;
        let id =
            field.as_deref().map_or_else(|| EventId::Content(record.content_id()), EventId::Field);
        let cover = self.cover.map(|cover| cover.cells(record.geometry())).transpose()?;
        let fit = |envelope: Envelope<'_>| {
            let Some(chunker) = &self.chunker else { return Ok(None) };
            let overhead = envelope.overhead_past(chunker.budget);
            overhead.map(|overhead| chunker.fit(record, overhead).map(Box::new)).transpose()
        };
        let routed = (*self.plan.id(), self.plan.route(record));
        envelopes.push(routed, id, &cover.unwrap_or_default(), &record.line(), fit)
    }
}
