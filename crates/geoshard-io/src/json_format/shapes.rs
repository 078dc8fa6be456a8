//! Which members hold a plain object's geometry. That follows from their names alone, so it is worked
//! out once for each list of names.

use std::collections::HashMap;
use std::sync::{Mutex, OnceLock, PoisonError};

use geoshard_core::{Rejection, RejectionKind};

use super::{Located, Member, coordinates, is_same_name, scan};
use crate::geometry::{GeometryBuilder, GeometrySource, unparseable};

/// A feed's first shapes are found with no lock.
const FIRST_SHAPES: usize = 8;
const MOST_SHAPES: usize = 4096;

const MISSING: &str = "the record lacks the members that say where it is";

type Found = Result<Option<GeometrySource>, Rejection>;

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
            GeometrySource::Coordinates(x, y) => {
                coordinates([x, y].map(|at| (&*all[at].0, all[at].1)))
            }
            GeometrySource::Geometry(at) => {
                Ok(Located::Geometry(all[at].1, (at < members.len()).then_some(at)))
            }
        };
        if let Some(source) = self.find(members, builder)? {
            return located(source, members);
        }
        let (mut all, mut inner) = (members.to_vec(), Vec::new());
        for (outer, value) in members.iter().filter(|(_, value)| value.starts_with('{')) {
            scan(value, &mut inner, false)?;
            all.extend(
                inner.iter().map(|(name, value)| ([&**outer, ".", name].concat().into(), *value)),
            );
        }
        match self.find(&all, builder)? {
            Some(source) => located(source, &all),
            None => Err(missing(&all, builder)),
        }
    }

    #[inline]
    fn find(&self, members: &[Member<'_>], builder: &GeometryBuilder) -> Found {
        let names = || Vec::from_iter(members.iter().map(|(name, _)| name.to_string()));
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
    let found = GeometrySource::find(names, &builder.options).map_err(unparseable)?;
    let found = found.filter(|source| builder.options.crs.is_some() || !source.is_x_and_y(names));
    found.inspect(|source| builder.note_source(*source, names));
    Ok(found)
}

#[cold]
fn missing(members: &[Member<'_>], builder: &GeometryBuilder) -> Rejection {
    let has = |wanted: &str| members.iter().any(|(name, _)| name.eq_ignore_ascii_case(wanted));
    let has_x_and_y = (has("x") && has("y")) || (has("easting") && has("northing"));
    let advice = match has_x_and_y && builder.options.crs.is_none() {
        true => "if its x and y do, give `crs=`, or name them with `lon_column=` and `lat_column=`",
        false => "name them with `lon_column=` and `lat_column=`, or `geometry_column=`",
    };
    Rejection::new(RejectionKind::Empty, format!("{MISSING}: {advice}"))
}
