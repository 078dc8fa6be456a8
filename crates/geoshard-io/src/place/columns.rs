//! Which columns say where a row is.

use crate::notes::excerpt;
use crate::{Crs, ReadOptions};

/// Indices into the names that were searched.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum PlaceColumns {
    Coordinates(usize, usize),
    Geometry(usize),
}

const GEOMETRY: [&str; 12] = [
    "geometry",
    "geom",
    "thegeom",
    "wkt",
    "wkb",
    "ewkt",
    "ewkb",
    "wkbgeometry",
    "geometrywkt",
    "geometrywkb",
    "wktgeom",
    "geomwkt",
];
const LONGITUDE: [&str; 4] = ["longitude", "lon", "lng", "long"];
const LATITUDE: [&str; 2] = ["latitude", "lat"];

/// In lower case, with no punctuation, and without a unit in brackets.
fn plain(name: &str) -> String {
    let name = name.split(['(', '[']).next().unwrap_or(name);
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

impl PlaceColumns {
    /// It is `None` if there are none, and an error if there are several.
    pub(crate) fn find(
        names: &[impl AsRef<str>],
        options: &ReadOptions,
    ) -> Result<Option<Self>, String> {
        let named = |wanted: &str| {
            let at = |same: &dyn Fn(&str) -> bool| {
                names.iter().position(|name| same(name.as_ref().trim()))
            };
            at(&|name| name == wanted)
                .or_else(|| at(&|name| name.to_lowercase() == wanted.to_lowercase()))
        };
        if let Some(column) = &options.geometry_column {
            return Ok(named(column).map(Self::Geometry));
        }
        if let Some((x, y)) = &options.coordinate_columns {
            return Ok(named(x).zip(named(y)).map(|(x, y)| Self::Coordinates(x, y)));
        }
        let plain = Vec::from_iter(names.iter().map(|name| plain(name.as_ref())));
        let geometries =
            (0..plain.len()).filter(|&at| GEOMETRY.contains(&&*plain[at])).map(Self::Geometry);
        let mut ranks = [
            geometries.collect(),
            pairs(&plain, &LONGITUDE, &LATITUDE, false),
            pairs(&plain, &LONGITUDE, &LATITUDE, true),
            pairs(
                &plain,
                &["x", "easting", "xcoord", "pointx"],
                &["y", "northing", "ycoord", "pointy"],
                false,
            ),
        ];
        if options.crs.as_ref().is_some_and(Crs::is_projected) {
            ranks[1..].rotate_right(1);
        }
        match ranks.into_iter().find(|found| !found.is_empty()).as_deref() {
            None | Some([]) => Ok(None),
            Some([only]) => Ok(Some(*only)),
            Some([first, second, ..]) => Err(format!(
                "both {} and {} could say where a record is: choose with --lon-column and --lat-column, or --geometry-column",
                first.spell(names),
                second.spell(names)
            )),
        }
    }

    pub(crate) fn spell(self, names: &[impl AsRef<str>]) -> String {
        let name = |at: usize| excerpt(names[at].as_ref());
        match self {
            Self::Coordinates(x, y) => format!("{} with {}", name(x), name(y)),
            Self::Geometry(at) => name(at),
        }
    }

    /// Why none were found among these names.
    pub(crate) fn missing(names: &[impl AsRef<str>], options: &ReadOptions) -> String {
        let listed =
            Vec::from_iter(names.iter().take(40).map(|name| excerpt(name.as_ref()))).join(", ");
        match (&options.geometry_column, &options.coordinate_columns) {
            (Some(column), _) => format!("it has no column {column:?}; the columns are {listed}"),
            (_, Some((x, y))) => {
                format!("it lacks the column {x:?} or {y:?}; the columns are {listed}")
            }
            _ => format!(
                "it has no geometry column, nor longitude and latitude, among {listed}: name them with --lon-column and --lat-column, or --geometry-column"
            ),
        }
    }
}

/// With `affixed`, the two names may share a start or an end, as `stop_lon` and `stop_lat` do.
fn pairs(names: &[String], xs: &[&str], ys: &[&str], affixed: bool) -> Vec<PlaceColumns> {
    let rests = |words: &[&str]| {
        let rest = |name: &String| {
            let (before, after) = words.iter().find_map(|word| name.rsplit_once(word))?;
            let is_whole = words.contains(&name.as_str());
            (affixed || is_whole).then(|| {
                if is_whole { Default::default() } else { (before.to_owned(), after.to_owned()) }
            })
        };
        Vec::from_iter(names.iter().enumerate().filter_map(|(at, name)| Some((at, rest(name)?))))
    };
    let (xs, ys) = (rests(xs), rests(ys));
    let with_each = xs.iter().flat_map(|(x, rest)| {
        ys.iter()
            .filter(move |(y, other)| other == rest && y != x)
            .map(|(y, _)| PlaceColumns::Coordinates(*x, *y))
    });
    with_each.take(2).collect()
}
