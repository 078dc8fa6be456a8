use geoshard_core::{Cell, Cover, GridError, Plan, Record, Rejection, Route};

use crate::envelope::EventId;
use crate::wire::Header;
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
    /// If the record lacks the id field, or a field of the key.
    #[inline]
    pub fn route(&self, record: &Record<'_>) -> Result<Route, Rejection> {
        if let Some(name) = &self.id_field {
            record.field(name)?;
        }
        self.plan.route(record)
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
        self.push(record, id, &cover.unwrap_or_default(), envelopes)
    }

    /// Routes a record that another plan has routed. It keeps its event id, and the size of the cells
    /// of its covering, which is left out if it no longer fits.
    pub(crate) fn add_again(
        &self,
        record: &Record<'_>,
        before: Envelope<'_>,
        envelopes: &mut Envelopes,
    ) -> Result<(), Rejection> {
        let (wire, grid) = (before.wire(), self.plan.grid());
        let id = || EventId::Field(wire.text(Header::Id).unwrap_or_default());
        let cover = wire.text(Header::Cover).and_then(|cells| {
            let cell = before.grid().parse_cell(cells.split(',').next()?).ok()?;
            Cover::new(grid, grid.resolution_like(cell)).ok()?.cells(record.geometry()).ok()
        });
        let covered = cover.and_then(|cells| self.push(record, id(), &cells, envelopes).ok());
        covered.map_or_else(|| self.push(record, id(), &[], envelopes), Ok)
    }

    #[inline]
    fn push(
        &self,
        record: &Record<'_>,
        id: EventId<'_>,
        cover: &[Cell],
        envelopes: &mut Envelopes,
    ) -> Result<(), Rejection> {
        let fit = |envelope: Envelope<'_>| {
            let Some(chunker) = &self.chunker else { return Ok(None) };
            let overhead = envelope.overhead_past(chunker.budget);
            overhead.map(|overhead| chunker.fit(record, overhead).map(Box::new)).transpose()
        };
        envelopes.push(&self.plan, self.plan.route(record)?, id, cover, &record.line(), fit)
    }
}
