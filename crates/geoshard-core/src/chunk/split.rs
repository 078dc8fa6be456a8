use std::ops::Range;

use geo_types::Rect;

use super::slices::Slices;
use super::{DeliveryId, Label, MEMBER, VERSION};
use crate::geojson::Outline;
use crate::geometry::parts::{member_bounds, sides};
use crate::limits::MAX_CHUNKS;
use crate::{Record, Rejection, RejectionKind};

/// The most that a label adds: its names, a delivery id of 37 bytes, two counts and four doubles.
const LABEL_BYTES: usize = 80 + 37 + 2 * 7 + 4 * 24;

/// A record that is ready to be sent as chunks. GeoJSON is cut between its parts, and any other into slices.
///
/// ```
/// use std::time::Duration;
/// use geoshard_core::{Chunk, DeliveryId, Reassembler, Record, Split};
///
/// let points: Vec<String> = (0..90).map(|n| format!("[{n},{n}]")).collect();
/// let text = format!(r#"{{"type":"MultiPoint","coordinates":[{}]}}"#, points.join(","));
/// let split = Split::new(&Record::parse(text.as_bytes())?, 500)?;
///
/// let (mut reassembler, mut whole) = (Reassembler::default(), None);
/// for line in split.chunks(DeliveryId::new(1, 0)).rev() {
///     assert!(line.len() <= 500);
///     let chunk = Chunk::parse(line.as_bytes())?.expect("it is a chunk");
///     whole = reassembler.add(&chunk, (), Duration::ZERO).expect("the chunks agree");
/// }
/// assert_eq!(whole, Some(text));
/// # Ok::<(), geoshard_core::Rejection>(())
/// ```
#[derive(Debug, Clone)]
pub struct Split(Cut);

#[derive(Debug, Clone)]
enum Cut {
    Parts(Parts),
    Slices(Slices),
}

#[derive(Debug, Clone)]
struct Parts {
    text: String,
    /// The text of all the parts.
    parts: Range<usize>,
    /// What opens a chunk that is only a geometry.
    bare_opening: String,
    pieces: Vec<Piece>,
}

#[derive(Debug, Clone)]
struct Piece {
    span: Range<usize>,
    bounds: Option<Rect>,
    bare: bool,
}

impl Split {
    /// Packs the parts, in order, into chunks of at most `budget` bytes.
    ///
    /// Each chunk repeats the properties, unless they would crowd out its parts.
    ///
    /// # Errors
    /// [`RejectionKind::TooLarge`] if one part, or the properties, cannot fit.
    pub fn new(record: &Record<'_>, budget: usize) -> Result<Self, Rejection> {
        Ok(Self(match record.is_geojson() {
            true => Cut::Parts(Parts::new(record, budget)?),
            false => Cut::Slices(Slices::new(record, budget.saturating_sub(LABEL_BYTES))?),
        }))
    }

    /// Each chunk in order, as one line of JSON without its newline.
    pub fn chunks(
        &self,
        group: DeliveryId,
    ) -> impl ExactSizeIterator<Item = String> + DoubleEndedIterator {
        let total = match &self.0 {
            Cut::Parts(parts) => parts.pieces.len() as u32,
            Cut::Slices(slices) => slices.total(),
        };
        (0..total).map(move |index| match &self.0 {
            Cut::Parts(parts) => parts.chunk(group, index),
            Cut::Slices(slices) => slices.chunk(group, index),
        })
    }
}

impl Parts {
    fn new(record: &Record<'_>, budget: usize) -> Result<Self, Rejection> {
        let text = record.line().into_owned();
        let too_large = |reason: String| Rejection::new(RejectionKind::TooLarge, reason);
        let Some(outline) = Outline::of(&text)? else {
            return Err(too_large(format!(
                "the record has {} bytes in one part (part 0), which is never cut, and a message has room for {budget}",
                text.len()
            )));
        };
        let (count, bounds) = (outline.count(), member_bounds(record.geometry().shape()));
        let parts = outline.span(0..count);
        let bare_opening = format!(r#""type":"{}","{}":["#, outline.geometry_type, outline.member);
        let frame = text.len() - parts.len();
        let room = budget.saturating_sub(LABEL_BYTES);
        let (framed_room, bare_room) =
            (room.saturating_sub(frame), room.saturating_sub(bare_opening.len() + 2));
        let size = |parts: Range<usize>| outline.span(parts).len();

        let (mut pieces, mut first, mut has_frame) = (Vec::new(), 0, false);
        while first < count {
            let takes_frame = |part: usize| size(part..part + 1) <= framed_room;
            let bare = !takes_frame(first) || (has_frame && frame > room / 2);
            let room = if bare { bare_room } else { framed_room };
            if size(first..first + 1) > room {
                return Err(too_large(format!(
                    "part {first} of {count} has {} bytes, which is never cut, and a chunk has room for {room}",
                    size(first..first + 1)
                )));
            }
            has_frame |= !bare;
            let ends_before =
                |&next: &usize| size(first..next + 1) > room || (!has_frame && takes_frame(next));
            let end = (first + 1..count).find(ends_before).unwrap_or(count);
            let bounds = bounds[first..end].iter().flatten().copied().reduce(union);
            pieces.push(Piece { span: outline.span(first..end), bounds, bare });
            first = end;
        }
        if !has_frame {
            return Err(too_large(format!(
                "the record's properties and other members have {frame} bytes, which leaves no room for a part in {budget}"
            )));
        }
        if pieces.len() > MAX_CHUNKS as usize {
            return Err(too_large(format!("the record needs over {MAX_CHUNKS} chunks")));
        }
        Ok(Self { text, parts, bare_opening, pieces })
    }

    fn chunk(&self, group: DeliveryId, index: u32) -> String {
        let total = self.pieces.len() as u32;
        let Piece { span, bounds, bare } = self.pieces[index as usize].clone();
        let (group, bbox) = (group.to_string(), bounds.map(sides));
        let label = Label { v: VERSION, group, index, total, bbox, bare, crc32: None };
        let label = serde_json::to_string(&label).expect("a label is plain data");
        let (opening, closing) = match bare {
            true => (self.bare_opening.as_str(), "]}"),
            false => (&self.text[1..self.parts.start], &self.text[self.parts.end..]),
        };
        ["{\"", MEMBER, "\":", &label, ",", opening, &self.text[span], closing].concat()
    }
}

fn union(a: Rect, b: Rect) -> Rect {
    Rect::new(
        (a.min().x.min(b.min().x), a.min().y.min(b.min().y)),
        (a.max().x.max(b.max().x), a.max().y.max(b.max().y)),
    )
}
