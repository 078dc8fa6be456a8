//! Which columns say where a row is.

use crate::notes::excerpt;
use crate::{Crs, ReadOptions};

/// Indices into the names that were searched.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum GeometrySource {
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
const X: [&str; 4] = ["x", "easting", "xcoord", "pointx"];
const Y: [&str; 4] = ["y", "northing", "ycoord", "pointy"];
/// A name with one of these is about a position, and is none in degrees.
const NOT_POSITIONS: [&str; 14] = [
    "err", "error", "acc", "accuracy", "std", "sd", "sigma", "delta", "diff", "offset", "rad",
    "radians", "e6", "e7",
];

/// With one of these, a pair is of some other place than the record's own. The short ones count only alone.
const ELSEWHERE: [&str; 24] = [
    "to",
    "from",
    "end",
    "dst",
    "src",
    "min",
    "max",
    "ref",
    "nav",
    "rr",
    "dest",
    "origin",
    "target",
    "dropoff",
    "arrival",
    "departure",
    "home",
    "next",
    "prev",
    "waypoint",
    "receiver",
    "reference",
    "nearest",
    "goal",
];

/// `metres` is the unit of a projected CRS.
fn has_other_unit(name: &str, metres: Option<f64>) -> bool {
    let bracket =
        name.split_once(['(', '[']).map_or(String::new(), |(_, rest)| rest.to_lowercase());
    let has = |wanted: &[&str]| {
        bracket.split(|c: char| !c.is_ascii_alphabetic()).any(|word| wanted.contains(&word))
    };
    let units =
        [(&["m", "metres", "meters"][..], 1.0), (&["km"], 1000.0), (&["ft", "feet"], 0.3048)];
    has(&["rad", "radians"])
        || (has(&["w", "west", "s", "south"]) && !has(&["e", "east", "n", "north"]))
        || units.iter().any(|(words, size)| {
            has(words) && metres.is_none_or(|own| (own / size - 1.0).abs() > 0.01)
        })
}

/// In lower case, with no punctuation, and without a unit in brackets.
fn plain(name: &str) -> String {
    let name = name.split(['(', '[']).next().unwrap_or(name);
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

impl GeometrySource {
    /// It is `None` if there are none, and an error if there are several or their names show other units.
    pub(crate) fn find(
        names: &[impl AsRef<str>],
        options: &ReadOptions,
    ) -> Result<Option<Self>, String> {
        let found = Self::find_doubtful(names, options)?;
        found.and_then(|source| source.doubt(names, options)).map_or(Ok(found), Err)
    }

    /// As [`find`](Self::find), also where there is a [doubt](Self::doubt).
    pub(crate) fn find_doubtful(
        names: &[impl AsRef<str>],
        options: &ReadOptions,
    ) -> Result<Option<Self>, String> {
        let found = Self::by_name(names, options)?;
        let Some(Self::Coordinates(x, y)) = found else { return Ok(found) };
        let metres = options.crs.as_ref().and_then(Crs::metres_per_unit);
        match [x, y]
            .map(|at| names[at].as_ref())
            .into_iter()
            .find(|name| has_other_unit(name, metres))
        {
            _ if x == y => Err("longitude and latitude cannot be one column".to_owned()),
            Some(name) => Err(format!(
                "the name of column {} gives a direction or unit that is not that of the CRS: convert its values, or rename it if they are right",
                excerpt(name)
            )),
            None => Ok(found),
        }
    }

    pub(crate) fn has(self, column: usize) -> bool {
        match self {
            Self::Coordinates(x, y) => column == x || column == y,
            Self::Geometry(own) => column == own,
        }
    }

    /// What its names have before and after the word for longitude, if anything.
    pub(crate) fn affixes(self, names: &[impl AsRef<str>]) -> Option<[String; 2]> {
        let Self::Coordinates(x, _) = self else { return None };
        let name = Some(plain(names[x].as_ref())).filter(|name| !LONGITUDE.contains(&&**name))?;
        LONGITUDE
            .iter()
            .find_map(|word| name.rsplit_once(word))
            .map(|(before, after)| [before, after].map(String::from))
    }

    /// Why it is not taken unasked, if its names are those of another place, as `dest_lat` is.
    pub(crate) fn doubt(self, names: &[impl AsRef<str>], options: &ReadOptions) -> Option<String> {
        let is_elsewhere = |affix: &String| {
            ELSEWHERE.iter().any(|word| {
                affix == word
                    || (word.len() > 3 && (affix.starts_with(word) || affix.ends_with(word)))
            })
        };
        (!options.names_columns() && self.affixes(names)?.iter().any(is_elsewhere)).then(|| {
            format!("{} may be of another place: if they say where a record is, name them with `lon_column=` and `lat_column=`", self.spell(names))
        })
    }

    pub(crate) fn is_x_and_y(self, names: &[String]) -> bool {
        matches!(self, Self::Coordinates(x, _) if X.contains(&&*plain(&names[x])))
    }

    fn by_name(names: &[impl AsRef<str>], options: &ReadOptions) -> Result<Option<Self>, String> {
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
            pairs(&plain, &X, &Y, false),
        ];
        if options.crs.as_ref().is_some_and(Crs::is_projected) {
            ranks[1..].rotate_right(1);
        }
        match ranks.into_iter().find(|found| !found.is_empty()).as_deref() {
            None | Some([]) => Ok(None),
            Some([only]) => Ok(Some(*only)),
            Some([first, second, ..]) => Err(format!(
                "both {} and {} could say where a record is: choose with `lon_column=` and `lat_column=`, or `geometry_column=`",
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
                "it has no geometry column, nor longitude and latitude, among {listed}: name them with `lon_column=` and `lat_column=`, or `geometry_column=`"
            ),
        }
    }
}

/// With `affixed`, the two names may share a start or an end, as `stop_lon` and `stop_lat` do.
fn pairs(names: &[String], xs: &[&str], ys: &[&str], affixed: bool) -> Vec<GeometrySource> {
    let rests = |words: &[&str]| {
        let rest = |name: &String| {
            let (before, after) = words.iter().find_map(|word| name.rsplit_once(word))?;
            let is_whole = words.contains(&name.as_str());
            let is_position = !NOT_POSITIONS.contains(&before) && !NOT_POSITIONS.contains(&after);
            ((affixed && is_position) || is_whole).then(|| {
                if is_whole { Default::default() } else { (before.to_owned(), after.to_owned()) }
            })
        };
        Vec::from_iter(names.iter().enumerate().filter_map(|(at, name)| Some((at, rest(name)?))))
    };
    let (xs, ys) = (rests(xs), rests(ys));
    let with_each = xs.iter().flat_map(|(x, rest)| {
        ys.iter()
            .filter(move |(y, other)| other == rest && y != x)
            .map(|(y, _)| GeometrySource::Coordinates(*x, *y))
    });
    with_each.take(2).collect()
}
