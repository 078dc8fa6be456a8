//! Names match in any case, unless one record has two that differ only in that.

use std::collections::{HashMap, HashSet};

use arrow_schema::Fields;
use indexmap::IndexMap;

pub(crate) fn is_same_name(a: &str, b: &str) -> bool {
    a.eq_ignore_ascii_case(b)
        || (!(a.is_ascii() && b.is_ascii()) && a.to_lowercase() == b.to_lowercase())
}

/// The field that has this name, or else has it in another case.
pub(super) fn position(fields: &Fields, name: &str) -> Option<usize> {
    let alike = || fields.iter().position(|field| is_same_name(field.name(), name));
    fields.find(name).map(|(at, _)| at).or_else(alike)
}

/// The columns of several lists that are one, each as its list and its index there, in the order in which they
/// first appear. A column is given as its name, and whether it [may join a twin](super::Column::may_join_twin).
pub(crate) fn group(lists: &[Vec<(&str, bool)>]) -> Vec<Vec<(usize, usize)>> {
    let mut apart = HashSet::new();
    for list in lists {
        let mut seen = HashSet::new();
        let names = list.iter().filter(|(_, may_join)| !may_join);
        let names = names.map(|(name, _)| name.to_lowercase());
        apart.extend(names.filter_map(|name| seen.replace(name)));
    }
    let mut groups = IndexMap::<String, Vec<_>>::new();
    for (index, list) in lists.iter().enumerate() {
        for (at, (name, _)) in list.iter().enumerate() {
            let key = Some(name.to_lowercase()).filter(|lower| !apart.contains(lower));
            groups.entry(key.unwrap_or_else(|| (*name).to_owned())).or_default().push((index, at));
        }
    }
    groups.into_values().collect()
}

/// Finds the names that one JSON object has in two cases.
#[derive(Default)]
pub(crate) struct Twins {
    /// In lower case, as are the others.
    known: HashSet<String>,
    has_any: bool,
    apart: HashSet<String>,
}

impl Twins {
    /// For each spelling, once.
    pub(crate) fn add_name(&mut self, name: &str) {
        self.has_any |= !self.known.insert(name.to_lowercase());
    }

    /// For an object whose names have all been added.
    pub(crate) fn add_object<'a>(&mut self, names: impl Iterator<Item = &'a str>) {
        if self.has_any {
            let mut spellings = HashMap::new();
            let is_twin = |name: &&'a str| {
                spellings.insert(name.to_lowercase(), *name).is_some_and(|other| other != *name)
            };
            self.apart.extend(names.filter(is_twin).map(str::to_lowercase));
        }
    }

    /// Takes what was found in later objects.
    pub(crate) fn append(&mut self, later: Self) {
        self.apart.extend(later.apart);
    }

    pub(crate) fn may_join(&self, name: &str) -> bool {
        !self.apart.contains(&name.to_lowercase())
    }
}
