use std::sync::Arc;

use geoshard_core::{
    Cell, Cover, FieldKey, GridError, Halo, Plan, Record, RecordFormat, Rejection, RejectionKind,
    Route,
};

use crate::envelope::{EventId, HaloCopies};
use crate::wire::Header;
use crate::{Chunker, Envelope, Envelopes};

/// Puts records into envelopes under one plan. Threads can share one.
///
/// One from [`Producer::keyer`](crate::Producer::keyer) also cuts large records to fit that topic, and finds their halo.
#[derive(Clone)]
pub struct Keyer {
    plan: Plan,
    format: Option<Arc<dyn RecordFormat>>,
    id_fields: Vec<String>,
    cover: Option<Cover>,
    pub(crate) chunker: Option<Chunker>,
    /// It is of the same plan.
    pub(crate) halo: Option<Arc<Halo>>,
}

impl Keyer {
    /// Takes each event id from the record's content, and adds no covering.
    pub fn new(plan: Plan) -> Self {
        Self { plan, format: None, id_fields: Vec::new(), cover: None, chunker: None, halo: None }
    }

    /// Takes each event id from this field. See [`Record::field`].
    #[must_use]
    pub fn with_id_field(self, name: impl Into<String>) -> Self {
        self.with_id_fields(vec![name.into()])
    }

    /// Takes each event id from these fields, with `|` between their values. With none it comes from the content.
    #[must_use]
    pub fn with_id_fields(self, id_fields: Vec<String>) -> Self {
        Self { id_fields, ..self }
    }

    /// The format of the records that are not GeoJSON. A topic stores it with the first of them.
    #[must_use]
    pub fn with_format(self, format: Arc<dyn RecordFormat>) -> Self {
        Self { format: Some(format), ..self }
    }

    /// Reads a record by its format.
    ///
    /// # Errors
    /// As [`RecordFormat::parse`].
    #[inline]
    pub fn parse<'a>(&self, bytes: &'a [u8]) -> Result<Record<'a>, Rejection> {
        self.format.as_ref().map_or_else(|| Record::parse(bytes), |format| format.parse(bytes))
    }

    /// Adds the cells that each geometry touches, on the plan's grid, as routing hints.
    ///
    /// # Errors
    /// If the grid has no such resolution.
    pub fn with_cover(self, resolution: u8) -> Result<Self, GridError> {
        Ok(Self { cover: Some(Cover::new(self.plan.grid(), resolution)?), ..self })
    }

    /// Whether envelopes get a covering.
    pub fn has_cover(&self) -> bool {
        self.cover.is_some()
    }

    /// Only the route, for a record that [`add`](Self::add) would not reject for its id.
    ///
    /// # Errors
    /// If the record lacks the id field, or a field of the key.
    #[inline]
    pub fn route(&self, record: &Record<'_>) -> Result<Route, Rejection> {
        for path in &self.id_fields {
            record.field(path)?;
        }
        self.plan.route(record)
    }

    /// Routes the record and appends its envelope.
    ///
    /// # Errors
    /// If the record lacks the id field, its covering is past the limit, or it cannot be cut to fit.
    pub fn add(&self, record: &Record<'_>, envelopes: &mut Envelopes) -> Result<(), Rejection> {
        let field = (!self.id_fields.is_empty())
            .then(|| FieldKey::joined(record, &self.id_fields))
            .transpose()?;
        let id =
            field.as_deref().map_or_else(|| EventId::Content(record.content_id()), EventId::Field);
        let cover = self.cover.map(|cover| cover.cells(record.geometry())).transpose()?;
        if self.chunker.is_some() && !record.is_geojson() && envelopes.format.is_none() {
            let reason = "the record is not GeoJSON, and its keyer has no format that a consumer could read it by";
            envelopes.format = Some(
                self.format
                    .clone()
                    .ok_or_else(|| Rejection::new(RejectionKind::Unparseable, reason))?,
            );
        }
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
        envelopes.push(&self.plan, self.route_with_halo(record)?, id, cover, &record.bytes(), fit)
    }

    #[inline]
    fn route_with_halo(&self, record: &Record<'_>) -> Result<(Route, HaloCopies), Rejection> {
        let Some(halo) = &self.halo else {
            return Ok((self.plan.route(record)?, HaloCopies::default()));
        };
        let anchor = record.geometry().anchor(self.plan.anchor());
        let route = self.plan.route_anchor(anchor, || record.content_id())?;
        let partitions = halo.partitions(anchor, route.partition());
        Ok((route, HaloCopies { metres: Some(halo.metres()), partitions }))
    }
}
