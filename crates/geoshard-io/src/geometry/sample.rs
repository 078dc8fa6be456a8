//! What the first values of a table's columns show of where its rows are. Names alone can mislead.

use super::{GeometrySource, pair};
use crate::notes::excerpt;
use crate::wkb::from_text;
use crate::{ReadOptions, Wkb};

pub(crate) const NEEDS_ORDER: &str =
    "say which comes first with `pair_order=lat-lon` or `pair_order=lon-lat`";

pub(crate) struct Sample {
    names: Vec<String>,
    held: Vec<Held>,
}

#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
enum Held {
    #[default]
    Other,
    Pairs,
    Points,
    Shapes,
}

/// Whether the text is a geometry or a pair of numbers.
pub(crate) fn is_position(text: &str) -> bool {
    Held::of(text.as_bytes()) != Held::Other
}

/// Whether it is a geometry other than a point, as text or as WKB.
#[inline]
pub(crate) fn is_shape(value: &[u8]) -> bool {
    could_be_geometry(value) && Held::of(value) == Held::Shapes
}

/// It rules out most values by their first bytes.
#[inline]
fn could_be_geometry(value: &[u8]) -> bool {
    let starts = |word: &[u8; 4]| {
        value.first_chunk::<4>().is_some_and(|start| start.eq_ignore_ascii_case(word))
    };
    match value {
        [b'{', ..] => memchr::memmem::find(value, b"\"coordinates\"").is_some(),
        [0 | 1, ..] | [b'0', b'0' | b'1' | b'x', ..] | [b'\\', b'x', ..] => value.len() > 20,
        _ => [b"POIN", b"LINE", b"POLY", b"MULT", b"GEOM", b"SRID"].into_iter().any(starts),
    }
}

impl Held {
    fn of(value: &[u8]) -> Self {
        let (text, mut wkb) = (
            str::from_utf8(value).ok().filter(|text| !text.starts_with(['\0', '\u{1}'])),
            Vec::new(),
        );
        match text {
            _ if !could_be_geometry(value) => {}
            Some(text) if from_text::write(text, &mut wkb).is_none() => wkb.clear(),
            Some(_) => {}
            None => wkb = value.to_vec(),
        }
        match Wkb::parse(&wkb).map(|wkb| wkb.to_shape()) {
            Some(geo_types::Geometry::Point(_)) => Self::Points,
            Some(_) => Self::Shapes,
            None if text.and_then(pair).is_some() => Self::Pairs,
            None => Self::Other,
        }
    }
}

/// Why coordinates are not taken beside these columns of shapes.
pub(crate) fn rival_shapes(coordinates: &str, shapes: &str) -> String {
    format!(
        "it has the points {coordinates}, and also shapes in {shapes}: choose with `geometry_column=`, or with `lon_column=` and `lat_column=`"
    )
}

impl Sample {
    pub(crate) const ROWS: usize = 100;

    pub(crate) fn new(names: Vec<String>) -> Self {
        Self { held: vec![Held::Other; names.len()], names }
    }

    pub(crate) fn add(&mut self, column: usize, value: &[u8]) {
        if let Some(held) = self.held.get_mut(column).filter(|held| **held != Held::Shapes) {
            let own = Held::of(value.trim_ascii());
            *held = if own > *held { own } else { *held };
        }
    }

    fn holding(&self, kinds: &[Held]) -> Option<String> {
        let found = self.names.iter().zip(&self.held).filter(|(_, held)| kinds.contains(held));
        Some(Vec::from_iter(found.map(|(name, _)| excerpt(name))).join(" and "))
            .filter(|names| !names.is_empty())
    }

    /// Fails where the columns that were found by their names are not plainly the right ones.
    pub(crate) fn check(
        &self,
        source: GeometrySource,
        options: &ReadOptions,
    ) -> Result<(), String> {
        let own = source.spell(&self.names);
        let has_points = match source {
            GeometrySource::Coordinates(..) => true,
            GeometrySource::Geometry(at) => self.held[at] == Held::Points,
        };
        match (source, self.holding(&[Held::Shapes])) {
            (_, Some(shapes)) if has_points && !options.names_columns() => {
                Err(rival_shapes(&own, &shapes))
            }
            (GeometrySource::Geometry(at), _)
                if self.held[at] == Held::Pairs && options.pair_order.is_none() =>
            {
                Err(format!("column {own} holds pairs of numbers: {NEEDS_ORDER}"))
            }
            _ => Ok(()),
        }
    }

    /// Sentences for a table in which no column was found by its name.
    pub(crate) fn advice(&self) -> String {
        let geometries = self
            .holding(&[Held::Points, Held::Shapes])
            .map(|names| format!(". There are geometries in {names}"));
        let pairs = self.holding(&[Held::Pairs]).map(|names| {
            format!(". There are pairs of numbers in {names}, which also need `pair_order=`")
        });
        geometries.into_iter().chain(pairs).collect()
    }
}
