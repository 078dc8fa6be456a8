//! Which kinds of predicate a query could prune on.

use std::borrow::Cow;
use std::collections::BTreeSet;

use serde::Serialize;

use super::Query;
use crate::sql::{Atom, Filter, Path, Test, Wrap};

/// A kind of predicate that a layout can serve.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Kind {
    /// On an administrative area, such as `country_code`.
    Area,
    /// On a feature's class.
    Class,
    /// On the geometry or its box.
    Spatial,
    /// On a feature's name.
    Name,
    /// On when a row was loaded.
    Date,
}

/// For each [`Kind`], the share of queries that could prune on it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each is named after its kind")]
pub struct Shares {
    pub area: f64,
    pub class: f64,
    pub spatial: f64,
    pub name: f64,
    pub date: f64,
}

const USUAL: [(Kind, &[&str]); 5] = [
    (Kind::Area, &["country_code", "country", "area_key", "admin_*"]),
    (Kind::Class, &["class", "subclass", "feature_class"]),
    (Kind::Spatial, &["bbox", "geometry_bbox"]),
    (Kind::Name, &["name"]),
    (Kind::Date, &["load_date", "ingested_at", "snapshot_date"]),
];

impl Kind {
    pub(crate) const ALL: [Self; 5] =
        [Self::Area, Self::Class, Self::Spatial, Self::Name, Self::Date];

    /// Its name in reports.
    pub fn name(self) -> &'static str {
        ["area", "class", "spatial", "name", "date"][self as usize]
    }
}

impl Shares {
    pub(super) fn new([area, class, spatial, name, date]: [f64; 5]) -> Self {
        Self { area, class, spatial, name, date }
    }
}

/// The axis (0 for x) of a column that holds a side of a box or an ordinate, by its name.
pub(crate) fn side_of(name: &str) -> Option<usize> {
    match name {
        "xmin" | "xmax" | "minx" | "maxx" | "x" | "lon" | "lng" | "longitude" => Some(0),
        "ymin" | "ymax" | "miny" | "maxy" | "y" | "lat" | "latitude" => Some(1),
        _ => None,
    }
}

/// The names of each kind's columns, the user's own first.
pub(crate) struct Kinds(Vec<(Kind, String)>);

impl Kinds {
    pub(super) fn new(own: &[(Kind, String)]) -> Self {
        let own = own
            .iter()
            .map(|(kind, name)| (*kind, name.trim().trim_end_matches(".*").to_lowercase()));
        let usual = USUAL
            .iter()
            .flat_map(|(kind, names)| names.iter().map(|name| (*kind, (*name).to_owned())));
        Self(own.chain(usual).collect())
    }

    /// What a column of this kind is likeliest to be called.
    pub(crate) fn first_name(&self, kind: Kind) -> String {
        let named = self.0.iter().find(|(own, name)| *own == kind && !name.ends_with('*'));
        named.map(|(_, name)| name.clone()).unwrap_or_default()
    }

    /// The kind of a column, and how early its name stands in the lists.
    pub(crate) fn of_column(&self, path: &[String]) -> Option<(Kind, usize)> {
        let name: Cow<str> = if let [only] = path { only.into() } else { path.join(".").into() };
        let fits = |(kind, wanted): &(Kind, String)| match wanted.strip_suffix('*') {
            Some(start) => name.starts_with(start),
            None => name == *wanted || (*kind == Kind::Spatial && path[0] == *wanted),
        };
        self.0.iter().position(fits).map(|rank| (self.0[rank].0, rank))
    }

    pub(crate) fn of_atom(&self, atom: &Atom) -> Option<Kind> {
        match atom.test {
            Test::Window(..) => Some(Kind::Spatial),
            _ => self.of_column(&atom.column).map(|(kind, _)| kind),
        }
    }

    pub(crate) fn of(&self, query: &Query) -> BTreeSet<Kind> {
        self.columns(query).into_iter().map(|(kind, _)| kind).collect()
    }

    /// The columns that a query could prune on. All spatial ones are the empty path.
    pub(crate) fn columns<'a>(&self, query: &'a Query) -> BTreeSet<(Kind, &'a [String])> {
        let mut found: BTreeSet<_> =
            query.scans.iter().flat_map(|scan| self.pruning(&scan.filter)).collect();
        for (key, _) in query.scans.iter().flat_map(|scan| &scan.path_keys) {
            let path = std::slice::from_ref(key);
            found.extend(self.of_column(path).map(|(kind, _)| (kind, path)));
        }
        found
    }

    fn pruning<'a>(&self, filter: &'a Filter) -> BTreeSet<(Kind, &'a [String])> {
        match filter {
            Filter::Any => BTreeSet::new(),
            Filter::All(parts) => parts.iter().flat_map(|part| self.pruning(part)).collect(),
            Filter::Either(arms) => {
                arms.iter().map(|arm| self.pruning(arm)).reduce(|a, b| &a & &b).unwrap_or_default()
            }
            Filter::Atom(atom) => {
                let is_open_pattern =
                    matches!(atom.test, Test::Like { .. }) && atom.test.prefix().is_none();
                let kind = self.of_atom(atom).filter(|kind| {
                    // PostgreSQL spells a comparison of text with a cast that changes nothing.
                    let is_plain =
                        !atom.is_wrapped() || (atom.wraps == [Wrap::ToText] && *kind != Kind::Date);
                    is_plain && !atom.negated && !is_open_pattern
                });
                const SPATIAL: &Path = &Vec::new();
                kind.map(|kind| {
                    (kind, &if kind == Kind::Spatial { SPATIAL } else { &atom.column }[..])
                })
                .into_iter()
                .collect()
            }
        }
    }
}
