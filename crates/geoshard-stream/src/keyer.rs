use geoshard_core::{Cover, GridError, Plan, Record, Rejection, Route};

use crate::Envelopes;
use crate::envelope::EventId;

/// Puts records into envelopes under one plan. Threads can share one.
#[derive(Debug, Clone)]
pub struct Keyer {
    plan: Plan,
    id_field: Option<String>,
    cover: Option<Cover>,
}

impl Keyer {
    /// Takes each event id from the record's content, and adds no covering.
    pub fn new(plan: Plan) -> Self {
        Self { plan, id_field: None, cover: None }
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
    /// If the record lacks the id field, or its covering is past the limit.
    pub fn add(&self, record: &Record<'_>, envelopes: &mut Envelopes) -> Result<(), Rejection> {
        let field = self.id_field.as_ref().map(|name| record.field(name)).transpose()?;
        let id =
            field.as_deref().map_or_else(|| EventId::Content(record.content_id()), EventId::Field);
        let cover = self.cover.map(|cover| cover.cells(record.geometry())).transpose()?;
        envelopes.push(*self.plan.id(), self.plan.route(record), id, cover, &record.line());
        Ok(())
    }
}
