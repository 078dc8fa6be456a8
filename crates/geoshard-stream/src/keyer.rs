use std::sync::Arc;

use geoshard_core::{
    Change, ChangeKind, Cover, FieldKey, GridError, Halo, Payload, Plan, Record, RecordFormat,
    Rejection, RejectionKind, Route, json_line,
};
use xxhash_rust::xxh3::xxh3_64;

use crate::carried::{Carried, KEEPS_KEY, TOMBSTONE};
use crate::envelope::{EventId, HaloCopies, Routed};
use crate::producer::RowChange;
use crate::wire::Header;
use crate::{Chunker, DeadLetter, Envelope, Envelopes, Message};

/// What is sent for a record.
#[derive(Clone, Copy)]
pub(crate) struct Sending<'a> {
    pub(crate) value: &'a [u8],
    carried: Option<Carried<'a>>,
    keeps_key: bool,
    /// Its event id, if it has one already.
    id: Option<&'a str>,
}

impl<'a> Sending<'a> {
    #[inline]
    pub(crate) fn new(value: &'a [u8], carried: Option<Carried<'a>>) -> Self {
        Self { value, carried, keeps_key: carried.is_some_and(|own| own.is(KEEPS_KEY)), id: None }
    }

    #[inline]
    fn payload(self) -> Payload<'a> {
        self.carried.map_or(self.value.into(), |own| own.payload(self.value))
    }

    /// Appends what it carries.
    #[inline]
    pub(crate) fn pack(self, out: &mut Vec<u8>) {
        if let Some(Carried([bits, rest @ ..])) = self.carried {
            out.push(bits & TOMBSTONE | if self.keeps_key { KEEPS_KEY } else { 0 });
            out.extend_from_slice(rest);
        }
    }
}

/// Puts records into envelopes under one plan. Threads can share one.
///
/// One from [`Producer::keyer`](crate::Producer::keyer) also cuts large records to fit that topic, and finds their halo.
#[derive(Clone)]
pub struct Keyer {
    plan: Plan,
    format: Option<Arc<dyn RecordFormat>>,
    id_fields: Vec<String>,
    cover: Option<Cover>,
    keeps_keys: bool,
    pub(crate) chunker: Option<Chunker>,
    /// It is of the same plan.
    pub(crate) halo: Option<Arc<Halo>>,
}

impl Keyer {
    /// Takes each event id from the record's content, and adds no covering.
    pub fn new(plan: Plan) -> Self {
        Self {
            plan,
            format: None,
            id_fields: Vec::new(),
            cover: None,
            keeps_keys: false,
            chunker: None,
            halo: None,
        }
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

    /// A [message](Self::add_message) keeps its own key, and has the key of its route in a header.
    #[must_use]
    pub fn keeping_keys(self, keeps_keys: bool) -> Self {
        Self { keeps_keys, ..self }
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
    #[inline]
    pub fn add(&self, record: &Record<'_>, envelopes: &mut Envelopes) -> Result<(), Rejection> {
        self.add_parsed(Ok(record), Sending::new(&record.bytes(), None), envelopes)
    }

    /// For bytes that are no record by themselves. A producer still takes a change that has no position, such as
    /// a delete.
    ///
    /// # Errors
    /// `rejection`, for anything else.
    pub fn add_unparsed(
        &self,
        bytes: &[u8],
        rejection: Rejection,
        envelopes: &mut Envelopes,
    ) -> Result<(), Rejection> {
        match json_line(bytes) {
            Ok(line) => {
                self.add_parsed(Err(rejection), Sending::new(line.as_bytes(), None), envelopes)
            }
            Err(_) => Err(rejection),
        }
    }

    /// As [`add`](Self::add), for a message of another topic, whose key, headers and timestamp go with it.
    /// `value` is its own, or a record that was made from that.
    ///
    /// # Errors
    /// The same, or if it cannot be parsed. A change that is rejected still leaves its retractions.
    #[inline]
    pub fn add_message(
        &self,
        message: Message<'_>,
        value: &[u8],
        envelopes: &mut Envelopes,
    ) -> Result<(), Rejection> {
        self.add_sending(self.sending(message, value), envelopes)
    }

    /// The dead letter of a message that it has rejected.
    pub fn letter(&self, message: Message<'_>, rejection: &Rejection) -> DeadLetter {
        let mut packed = Vec::new();
        self.sending(message, message.value()).pack(&mut packed);
        DeadLetter::of_message(message, rejection).carrying(Carried::of(&packed))
    }

    #[inline]
    fn sending<'a>(&self, message: Message<'a>, value: &'a [u8]) -> Sending<'a> {
        Sending { keeps_key: self.keeps_keys, ..Sending::new(value, message.carried()) }
    }

    /// For what is sent out of its order. It would undo the later changes to its row.
    pub(crate) fn refuse_change(&self, sending: &Sending<'_>) -> Result<(), Rejection> {
        let is_removal =
            sending.carried.is_some_and(|own| own.is(TOMBSTONE) && own.row_key().is_some());
        let reason = "it changes a row that may have changed since: have the database send the row again, and dismiss this";
        match is_removal
            || self.format.as_ref().is_some_and(|own| own.change(sending.payload()).is_some())
        {
            true => Err(Rejection::new(RejectionKind::Field, reason)),
            false => Ok(()),
        }
    }

    #[inline]
    pub(crate) fn add_sending(
        &self,
        sending: Sending<'_>,
        envelopes: &mut Envelopes,
    ) -> Result<(), Rejection> {
        let parsed = match (&self.format, sending.carried) {
            (_, Some(own)) if own.is(TOMBSTONE) => {
                Err(Rejection::new(RejectionKind::Empty, "it is a tombstone with no key"))
            }
            (Some(format), Some(_)) => format.parse_payload(sending.payload()),
            _ => self.parse(sending.value),
        };
        self.add_parsed(parsed.as_ref().map_err(Rejection::clone), sending, envelopes)
    }

    /// Routes an envelope that another plan has routed. It keeps its event id, and the size of the cells
    /// of its covering, which is left out if it no longer fits.
    pub(crate) fn add_again(
        &mut self,
        before: Envelope<'_>,
        format: Option<&Arc<dyn RecordFormat>>,
        envelopes: &mut Envelopes,
    ) -> Result<(), Rejection> {
        let (wire, grid) = (before.wire(), self.plan.grid());
        let sending =
            Sending { id: wire.text(Header::Id), ..Sending::new(wire.value, wire.carried) };
        self.format = format.cloned();
        if let Some(change) = before.change().filter(|change| change.is_rejected) {
            return self.add_unplaced(RowChange { before: None, ..*change }, sending, envelopes);
        }
        self.cover = wire.text(Header::Cover).and_then(|cells| {
            let cell = before.grid().parse_cell(cells.split(',').next()?).ok()?;
            Cover::new(grid, grid.resolution_like(cell)).ok()
        });
        self.add_sending(sending, envelopes).or_else(|rejection| {
            self.cover.take().ok_or(rejection)?;
            envelopes.clear();
            self.add_sending(sending, envelopes)
        })
    }

    #[inline]
    fn add_parsed(
        &self,
        parsed: Result<&Record<'_>, Rejection>,
        sending: Sending<'_>,
        envelopes: &mut Envelopes,
    ) -> Result<(), Rejection> {
        match parsed {
            // Only a producer sends retractions.
            parsed if self.chunker.is_none() => self.add_placed(parsed?, None, sending, envelopes),
            Ok(record) if !record.is_change() => self.add_placed(record, None, sending, envelopes),
            Err(rejection) if !rejection.blames_record() => Err(rejection),
            parsed => self.add_change(parsed, sending, envelopes),
        }
    }

    /// For a change or a tombstone, and for anything else that is rejected.
    fn add_change(
        &self,
        parsed: Result<&Record<'_>, Rejection>,
        sending: Sending<'_>,
        envelopes: &mut Envelopes,
    ) -> Result<(), Rejection> {
        let is_tombstone = sending.carried.is_some_and(|own| own.is(TOMBSTONE));
        let has_key = sending.carried.and_then(Carried::row_key).is_some();
        let format = self.format.as_ref().filter(|_| !is_tombstone);
        let change = format.and_then(|format| format.change(sending.payload()));
        let row = self.row_change(change.as_ref());
        let is_delete = matches!(row.kind, Some(ChangeKind::Delete | ChangeKind::Truncate));
        let added = match parsed
            .and_then(|record| self.add_placed(record, Some(row), sending, envelopes))
        {
            Err(_) if is_delete || (is_tombstone && has_key) => {
                self.add_unplaced(row, sending, envelopes)
            }
            Err(_) if change.as_ref().is_some_and(|own| own.lacks_position) => {
                self.add_unplaced(row, sending, envelopes)
            }
            added => added,
        };
        if added.is_err() && (change.is_some() || has_key) {
            let sending = Sending { value: if has_key { b"{}" } else { sending.value }, ..sending };
            // With no room even for that, the dead letter is all that can be said.
            let _ = self.add_unplaced(RowChange { is_rejected: true, ..row }, sending, envelopes);
        }
        added
    }

    fn row_change(&self, change: Option<&Change>) -> RowChange {
        let route = change.and_then(|own| self.plan.route(own.before.as_ref()?).ok());
        // A salt follows from the bytes of the earlier event, which are not at hand.
        let is_certain =
            |route: &Route| route.key().is_some() && !route.key().as_bytes().contains(&b'#');
        let before = route.filter(is_certain).map(|route| route.partition());
        RowChange { kind: change.map(|own| own.kind), before, is_placed: true, is_rejected: false }
    }

    #[inline]
    fn add_placed(
        &self,
        record: &Record<'_>,
        change: Option<RowChange>,
        sending: Sending<'_>,
        envelopes: &mut Envelopes,
    ) -> Result<(), Rejection> {
        let field = (!self.id_fields.is_empty() && sending.id.is_none())
            .then(|| FieldKey::joined(record, &self.id_fields))
            .transpose()?;
        let id = sending.id.or(field.as_deref());
        let id = id.map_or_else(|| EventId::Content(record.content_id()), EventId::Field);
        let cover = self.cover.map(|cover| cover.cells(record.geometry())).transpose()?;
        if self.chunker.is_some() && !record.is_geojson() && envelopes.format.is_none() {
            let reason = "the record is not GeoJSON, and its keyer has no format that a consumer could read it by";
            envelopes.format = Some(
                self.format
                    .clone()
                    .ok_or_else(|| Rejection::new(RejectionKind::Unparseable, reason))?,
            );
        }
        let fit = |envelope: Envelope<'_>| {
            let Some(chunker) = &self.chunker else { return Ok(None) };
            let overhead = envelope.overhead_past(chunker.budget);
            overhead
                .map(|overhead| chunker.fit(record, sending.value, overhead).map(Box::new))
                .transpose()
        };
        let (route, halo) = self.route_with_halo(record)?;
        let routed = Routed { route, halo, change: change.map(Box::new) };
        envelopes.push(&self.plan, routed, id, &cover.unwrap_or_default(), sending, fit)
    }

    /// Its partition follows from its key.
    fn add_unplaced(
        &self,
        change: RowChange,
        sending: Sending<'_>,
        envelopes: &mut Envelopes,
    ) -> Result<(), Rejection> {
        let key = sending.carried.and_then(Carried::row_key).unwrap_or(sending.value);
        let content = if sending.value.is_empty() { key } else { sending.value };
        let id = sending
            .id
            .map_or_else(|| EventId::Content(Payload::from(content).content_id()), EventId::Field);
        let routed = Routed {
            route: Route::keyless((xxh3_64(key) % u64::from(self.plan.partitions())) as u32),
            halo: HaloCopies {
                metres: self.halo.as_ref().map(|halo| halo.metres()),
                partitions: Vec::new(),
            },
            change: Some(RowChange { is_placed: false, ..change }.into()),
        };
        let fit = |envelope: Envelope<'_>| match self
            .chunker
            .as_ref()
            .and_then(|own| envelope.overhead_past(own.budget))
        {
            Some(_) => Err(Rejection::new(
                RejectionKind::TooLarge,
                "it has no position, and does not fit one message",
            )),
            None => Ok(None),
        };
        if change.kind.is_some() && !change.is_rejected && envelopes.format.is_none() {
            envelopes.format.clone_from(&self.format);
        }
        envelopes.push(&self.plan, routed, id, &[], sending, fit)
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
