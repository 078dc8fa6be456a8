//! The names of partitions' directories. At each level a value has one name, which no other has in any case.

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};

use crate::manifest::{Level, Manifest, Partition};
use crate::names::{Taken, is_plain_value, value_for};
use crate::partition_key::Values;

type Value<'a> = Option<Cow<'a, str>>;

/// The first of some distinct values that cannot be a directory's, in words.
pub(crate) fn first_fault<'a>(values: impl Iterator<Item = Option<&'a str>>) -> Option<String> {
    first_that_fails(values.collect(), &is_plain_value)
}

fn first_that_fails(mut values: Vec<Option<&str>>, fits: &dyn Fn(&str) -> bool) -> Option<String> {
    let mut taken = Taken::default();
    values.sort_unstable();
    values.dedup();
    values.into_iter().find_map(|value| match value {
        None => Some("a null".to_owned()),
        Some(value) if !fits(value) => {
            Some(format!("the value {:?}", value.chars().take(40).collect::<String>()))
        }
        Some(value) => (taken.take(value) != value)
            .then(|| format!("both {value:?} and the same in another case")),
    })
}

/// As [`first_fault`], for a level that is to be named after a column with these values.
pub(super) fn fault_of(values: Vec<Option<&str>>, key: &crate::PartitionKey) -> Option<String> {
    match key.values {
        Values::Text => first_that_fails(values, &is_plain_value),
        _ => first_that_fails(values, &|value| key.is_iso(value)),
    }
}

/// For each level that is named after its column, the first of these values that its directories cannot carry.
pub(crate) fn faults_among(manifest: &Manifest, values: &[Option<String>]) -> Vec<Option<String>> {
    let known = known_among(manifest, values);
    let new = Vec::from_iter(values.iter().filter(|value| !known.contains_key(value)));
    let fault = |level: Level<'_>| {
        let key = level.key.filter(|_| level.is_column() && !new.is_empty())?;
        let own = Vec::from_iter(new.iter().map(|value| level.value_in(value.as_deref())));
        let lower = own.iter().flatten().map(|value| value.to_lowercase()).collect();
        let alike = names_among(manifest, level, &lower).into_iter().map(Some);
        fault_of(alike.chain(own.iter().map(Option::as_deref)).collect(), key)
    };
    manifest.layout.levels().map(fault).collect()
}

/// The level's names that are among these in lower case.
fn names_among<'a>(
    manifest: &'a Manifest,
    level: Level<'_>,
    wanted: &HashSet<String>,
) -> Vec<&'a str> {
    let (names, mut lower) =
        (manifest.partitions.iter().map(|one| level.name_of(one)), String::new());
    let is_wanted = |name: &&str| {
        (*name).clone_into(&mut lower);
        lower.make_ascii_lowercase();
        wanted.contains(&lower)
    };
    if wanted.is_empty() { Vec::new() } else { names.filter(is_wanted).collect() }
}

/// The index of each of these values that is a partition's. A lake may have far more than an append touches.
fn known_among<'a>(
    manifest: &Manifest,
    values: &'a [Option<String>],
) -> HashMap<&'a Option<String>, usize> {
    let wanted: HashSet<_> = values.iter().collect();
    let partitions = manifest.partitions.iter().zip(0..);
    partitions
        .filter_map(|(partition, index)| Some((*wanted.get(&partition.value)?, index)))
        .collect()
}

/// Adds the partitions that the manifest lacks. Gives each value's index among its partitions.
pub(crate) fn name_partitions(manifest: &mut Manifest, values: &[Option<String>]) -> Vec<usize> {
    let mut indices = known_among(manifest, values);
    let mut new = Vec::from_iter(values.iter().filter(|value| !indices.contains_key(value)));
    new.sort_by_key(|value| (!value.as_deref().is_some_and(is_plain_value), *value));
    let levels = manifest.layout.levels().filter(|_| !new.is_empty());
    let names = Vec::from_iter(levels.map(|level| names_at(manifest, level, &new)));
    for (at, value) in new.into_iter().enumerate() {
        let name = match &names[..] {
            [] => value_for(value.as_deref()),
            _ => Vec::from_iter(names.iter().map(|level| &*level[at])).join("/"),
        };
        indices.insert(value, manifest.partitions.len());
        let (value, cells) = (value.clone(), Vec::new());
        manifest.partitions.push(Partition { value, name, cells, is_uncut: true });
    }
    values.iter().map(|value| indices[value]).collect()
}

/// The name at one level of each of some new partitions.
fn names_at(manifest: &Manifest, level: Level<'_>, new: &[&Option<String>]) -> Vec<String> {
    let own = Vec::from_iter(new.iter().map(|value| level.value_in(value.as_deref())));
    let mut names: HashMap<Value<'_>, String> =
        own.iter().map(|value| (value.clone(), String::new())).collect();
    // With other levels beside it, a new partition may have a value that has its name already.
    for partition in manifest.partitions.iter().filter(|_| manifest.layout.keys.partition.len() > 1)
    {
        if let Some(name) = names.get_mut(&level.value_of(partition)) {
            level.name_of(partition).clone_into(name);
        }
    }
    let wanted_for = |value: Option<&str>| match (value, level.key) {
        (Some(value), Some(key)) if key.is_iso(value) => value.to_owned(),
        _ => value_for(value),
    };
    let unnamed = names.iter_mut().filter(|(_, name)| name.is_empty());
    let mut unnamed =
        Vec::from_iter(unnamed.map(|(value, name)| (value, wanted_for(value.as_deref()), name)));
    let lower: HashSet<_> = unnamed.iter().map(|(_, wanted, _)| wanted.to_lowercase()).collect();
    // Only a name that must be numbered can meet any other.
    let is_free = lower.len() == unnamed.len() && names_among(manifest, level, &lower).is_empty();
    let mut taken = match is_free {
        true => Taken::default(),
        false => manifest.partitions.iter().map(|partition| level.name_of(partition)).collect(),
    };
    // Plain values go first, so that they keep their own spelling.
    unnamed.sort_by_key(|(value, wanted, _)| (value.as_deref() != Some(wanted), *value));
    for (_, wanted, name) in unnamed {
        *name = taken.take(&wanted);
    }
    own.iter().map(|value| names[value].clone()).collect()
}
