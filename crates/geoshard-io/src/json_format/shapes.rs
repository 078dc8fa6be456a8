//! Which members hold a plain object's geometry. That follows from their names alone, so it is worked
//! out once for each list of names.

use std::collections::HashMap;
use std::sync::{Mutex, OnceLock, PoisonError};

use geoshard_core::{Rejection, RejectionKind};

use super::{Located, Member, coordinates, debezium, is_same_name, scan, unquoted};
use crate::geometry::{GeometryBuilder, GeometrySource, is_shape, rival_shapes, unparseable};
use crate::notes::excerpt;

/// A feed's first shapes are found with no lock.
const FIRST_SHAPES: usize = 8;
const MOST_SHAPES: usize = 4096;

/// What an object that holds a record's own position is called.
const POSITIONS: [&str; 7] = ["position", "pos", "location", "loc", "gps", "fix", "coords"];

const MISSING: &str = "the record lacks the members that say where it is";

/// With whether its names have a start or an end of their own, as `gate_lat` has.
type Found = Result<Option<(GeometrySource, bool)>, Rejection>;

#[derive(Default)]
pub(super) struct Shapes {
    first: [OnceLock<(Vec<String>, Found)>; FIRST_SHAPES],
    others: Mutex<HashMap<Vec<String>, Found>>,
}

/// Whether it says that no member could hold a geometry.
pub(super) fn is_missing(rejection: &Rejection) -> bool {
    rejection.kind() == RejectionKind::Empty
        && rejection.to_string().starts_with("the record lacks")
}

impl Shapes {
    /// The members may be one level down, as in `"position":{"lat":…}`.
    #[inline]
    pub(super) fn locate<'a>(
        &self,
        members: &[Member<'a>],
        builder: &GeometryBuilder,
    ) -> Result<Located<'a>, Rejection> {
        let located = |source, all: &[Member<'a>]| match source {
            GeometrySource::Coordinates(..) if has_shape(all) => Err(rival(source, all)),
            GeometrySource::Coordinates(x, y) => {
                coordinates([x, y].map(|at| (&*all[at].0, all[at].1)))
            }
            GeometrySource::Geometry(at) if is_point(all[at].1) && has_shape(all) => {
                Err(rival(source, all))
            }
            GeometrySource::Geometry(at) => {
                Ok(Located::Geometry(all[at].1, (at < members.len()).then_some(at)))
            }
        };
        let has_object = || members.iter().any(|(_, value)| value.starts_with('{'));
        if let Some((source, _)) =
            self.find(members, builder)?.filter(|(_, is_affixed)| !is_affixed || !has_object())
        {
            return located(source, members);
        }
        // Debezium's geometry is known by its form, under any name.
        let mut forms =
            members.iter().zip(0..).filter(|(own, _)| debezium::geometry(own.1).is_some());
        if let (Some(((_, value), at)), None) = (forms.next(), forms.next()) {
            return Ok(Located::Geometry(value, Some(at)));
        }
        // Its other objects are then of other places, such as a bus's next stop.
        if members.iter().any(|(name, value)| {
            *value == "null" && POSITIONS.iter().any(|own| name.eq_ignore_ascii_case(own))
        }) && self.find(members, builder)?.is_none()
        {
            return Ok(Located::Coordinates(None));
        }
        let (mut all, mut inner) = (members.to_vec(), Vec::new());
        for (outer, value) in members.iter().filter(|(_, value)| value.starts_with('{')) {
            scan(value, &mut inner, false)?;
            all.extend(
                inner.iter().map(|(name, value)| ([&**outer, ".", name].concat().into(), *value)),
            );
        }
        match self.find(&all, builder)? {
            Some((source, _)) => located(source, &all),
            None => Err(missing(&all, builder)),
        }
    }

    #[inline]
    fn find(&self, members: &[Member<'_>], builder: &GeometryBuilder) -> Found {
        let names = || names_of(members);
        for slot in &self.first {
            let (known, found) = slot.get_or_init(|| (names(), resolve(&names(), builder)));
            if known.len() == members.len()
                && known.iter().zip(members).all(|(known, (name, _))| is_same_name(known, name))
            {
                return found.clone();
            }
        }
        let mut others = self.others.lock().unwrap_or_else(PoisonError::into_inner);
        if others.len() >= MOST_SHAPES {
            others.clear();
        }
        others.entry(names()).or_insert_with_key(|names| resolve(names, builder)).clone()
    }
}

/// A bare x and y may be an accelerometer's, in a record that has lost its position. With a CRS they are meant.
fn resolve(names: &[String], builder: &GeometryBuilder) -> Found {
    let options = &builder.options;
    let found = GeometrySource::find_doubtful(names, options).map_err(unparseable)?;
    let found = found.filter(|source| {
        (options.crs.is_some() || !source.is_x_and_y(names))
            && source.doubt(names, options).is_none()
    });
    found.inspect(|source| builder.note_source(*source, names));
    Ok(found.map(|source| (source, source.affixes(names).is_some())))
}

/// The shortest line in WKT has this many bytes.
const SHORTEST_SHAPE: usize = 19;

#[inline]
fn holds_shape(value: &str) -> bool {
    value.len() >= SHORTEST_SHAPE
        && match value.as_bytes() {
            [b'"', b'{', ..] => is_shape(unquoted(value).as_bytes()),
            [b'"', text @ .., _] | text => is_shape(text),
        }
}

fn is_point(value: &str) -> bool {
    let start = &value.as_bytes()[..value.len().min(24)];
    start
        .windows(6)
        .any(|word| word[1..].eq_ignore_ascii_case(b"point") && matches!(word[0], b'"' | b';'))
}

#[inline]
fn has_shape(members: &[Member<'_>]) -> bool {
    members.iter().any(|(_, value)| holds_shape(value))
}

#[cold]
fn rival(source: GeometrySource, members: &[Member<'_>]) -> Rejection {
    let shapes = Vec::from_iter(
        members.iter().filter(|(_, value)| holds_shape(value)).map(|(name, _)| excerpt(name)),
    );
    unparseable(rival_shapes(&source.spell(&names_of(members)), &shapes.join(" and ")))
}

fn names_of(members: &[Member<'_>]) -> Vec<String> {
    members.iter().map(|(name, _)| name.to_string()).collect()
}

#[cold]
fn missing(members: &[Member<'_>], builder: &GeometryBuilder) -> Rejection {
    let has = |wanted: &str| members.iter().any(|(name, _)| name.eq_ignore_ascii_case(wanted));
    let has_x_and_y = (has("x") && has("y")) || (has("easting") && has("northing"));
    let (names, options) = (names_of(members), &builder.options);
    let doubtful = names
        .iter()
        .any(|name| name.to_lowercase().contains("lat"))
        .then(|| GeometrySource::find_doubtful(&names, options));
    let doubt = doubtful.and_then(|found| found.ok()??.doubt(&names, options));
    let advice = match doubt.as_deref() {
        Some(doubt) => doubt,
        None if has_x_and_y && options.crs.is_none() => {
            "if its x and y do, give `crs=`, or name them with `lon_column=` and `lat_column=`"
        }
        None if members.iter().any(|(_, value)| {
            value.strip_prefix('[').is_some_and(|items| items.trim_start().starts_with(['{', ']']))
        }) =>
        {
            "name them with `lon_column=` and `lat_column=`, or `geometry_column=`, or name an array of records with `records_path=`"
        }
        None => "name them with `lon_column=` and `lat_column=`, or `geometry_column=`",
    };
    Rejection::new(RejectionKind::Empty, format!("{MISSING}: {advice}"))
}
