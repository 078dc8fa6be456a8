//! Which columns, and which kinds of predicate, a query could prune on.

use std::borrow::Cow;
use std::collections::BTreeSet;

use serde::Serialize;

use super::Query;
use crate::sql::{Atom, Filter, Scan, Test, Wrap};

/// A kind of predicate that a layout can serve.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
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

/// A column that queries could prune on.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ColumnShare {
    /// Its name in lower case, with dots before the members of a struct.
    pub column: String,
    /// Its kind, if it has one.
    pub kind: Option<Kind>,
    /// The share of the queries that could.
    pub share: f64,
}

/// The kind and the path of a column that a query could prune on.
pub(crate) type Pruning<'a> = (Option<Kind>, &'a [String]);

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
        self.columns(&query.scans).into_iter().filter_map(|(kind, _)| kind).collect()
    }

    /// The columns that these scans could prune on. The sides of a box count as the box.
    pub(crate) fn columns<'a>(&self, scans: &'a [Scan]) -> BTreeSet<Pruning<'a>> {
        let mut found: BTreeSet<_> =
            scans.iter().flat_map(|scan| self.pruning(&scan.filter)).collect();
        for (key, _) in scans.iter().flat_map(|scan| &scan.path_keys) {
            let path = std::slice::from_ref(key);
            found.insert((self.of_column(path).map(|(kind, _)| kind), path));
        }
        found
    }

    fn pruning<'a>(&self, filter: &'a Filter) -> BTreeSet<Pruning<'a>> {
        const SPATIAL: Option<Kind> = Some(Kind::Spatial);
        match filter {
            Filter::Any => BTreeSet::new(),
            Filter::All(parts) => parts.iter().flat_map(|part| self.pruning(part)).collect(),
            Filter::Either(arms) => {
                let arms = Vec::from_iter(arms.iter().map(|arm| self.pruning(arm)));
                let mut found = BTreeSet::from_iter(arms.iter().flatten().copied());
                // All spatial columns tell the same place.
                found.retain(|column| {
                    arms.iter().all(|arm| match column.0 {
                        SPATIAL => arm.iter().any(|(kind, _)| *kind == SPATIAL),
                        _ => arm.contains(column),
                    })
                });
                found
            }
            Filter::Atom(atom) => {
                let kind = self.of_atom(atom);
                let is_open_pattern =
                    matches!(atom.test, Test::Like { .. }) && atom.test.prefix().is_none();
                // PostgreSQL spells a comparison of text with a cast that changes nothing.
                let is_plain = !atom.is_wrapped()
                    || (atom.wraps == [Wrap::ToText] && kind != Some(Kind::Date))
                    || (atom.is_time_range() && kind.is_none());
                let path = match &atom.column[..] {
                    [parent @ .., side]
                        if kind == SPATIAL && !parent.is_empty() && side_of(side).is_some() =>
                    {
                        parent
                    }
                    path => path,
                };
                let prunes = is_plain && !atom.negated && !is_open_pattern;
                BTreeSet::from_iter(prunes.then_some((kind, path)))
            }
        }
    }
}
