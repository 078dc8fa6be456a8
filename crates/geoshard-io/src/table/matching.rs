//! Which of each input's columns a table takes, and under what names.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use super::sources::{Optional, Source};
use crate::schema::{Column, Origin, Role, is_same_name};
use crate::{GeometryColumn, ReadError};

/// A column of an input or of the lake, under the name that it is matched by.
pub(super) struct Entry<'a> {
    pub(super) name: Cow<'a, str>,
    pub(super) column: &'a Column,
    /// Its index among its source's columns.
    pub(super) index: usize,
    /// Whether its file does not hold it.
    pub(super) is_added: bool,
}

/// The lake's columns if there is one, and then those of each source.
pub(super) fn lists<'a>(
    lake: Option<&'a [Column]>,
    sources: &[&'a Source],
    primary: &'a str,
) -> Vec<Vec<Entry<'a>>> {
    let entry = |(index, column): (usize, &'a Column)| Entry {
        name: column.name().into(),
        column,
        index,
        is_added: false,
    };
    let is_in_lake = |name| lake.map(|all| all.iter().any(|own| is_same_name(own.name(), name)));
    let optional = sources.iter().flat_map(|source| &source.optional);
    let labels = optional.filter(|(_, kind)| *kind != Optional::Positions);
    let labels = HashSet::<&str>::from_iter(labels.map(|(name, _)| &**name));
    let of_source = |source: &&'a Source| {
        let mut list = Vec::from_iter(source.columns().enumerate().map(entry));
        list.retain(|entry| {
            let name = entry.column.name();
            match source.optional.iter().find(|(own, _)| own == name) {
                None => true,
                Some((_, Optional::Layout)) => is_in_lake(name).unwrap_or(false),
                Some((_, Optional::Derived)) => is_in_lake(name).unwrap_or(true),
                Some((_, Optional::Positions)) => is_in_lake(name).unwrap_or(labels.contains(name)),
            }
        });
        if lake.is_some() && has_made_way(source) && source.geometries[0].name != primary {
            set_aside_in(&mut list, &[primary]);
        }
        for entry in &mut list {
            entry.is_added = entry.index >= source.fields.len();
            if entry.name == source.geometries[0].name {
                entry.name = primary.into();
            }
        }
        list
    };
    let of_lake = lake.map(|columns| columns.iter().enumerate().map(entry).collect());
    let mut lists = Vec::from_iter(of_lake.into_iter().chain(sources.iter().map(of_source)));
    name_members(&mut lists);
    lists
}

/// Gives each input's column that has one of these names another. The lake's list is the first.
pub(super) fn set_aside(lists: &mut [Vec<Entry<'_>>], names: &[&str]) {
    lists[1..].iter_mut().for_each(|list| set_aside_in(list, names));
}

fn set_aside_in(list: &mut [Entry<'_>], names: &[&str]) {
    for at in 0..list.len() {
        if names.iter().any(|name| is_same_name(name, &list[at].name)) {
            let mut name = name_aside(&list[at].name);
            while list.iter().any(|other| is_same_name(&other.name, &name)) {
                name = name_aside(&name);
            }
            list[at].name = name.into();
        }
    }
}

/// Whether its main geometry has a name of geoshard's, since a field has the usual one. In a lake, the field gives way.
pub(super) fn has_made_way(source: &Source) -> bool {
    source.geometries[0].name == crate::geometry::SECOND_NAME
}

/// The name of a column whose own is that of a lake's key or covering.
pub fn name_aside(name: &str) -> String {
    format!("{name}_field")
}

fn member<'a>(entry: &Entry<'a>) -> Option<&'a str> {
    match &entry.column.role {
        Role::Member(name) => Some(name),
        _ => None,
    }
}

/// A Feature's own member, such as `id`, gets `feature_` before its name if any input has a property of that name.
fn name_members(lists: &mut [Vec<Entry<'_>>]) {
    let mut names = HashMap::<&str, String>::new();
    for entry in lists.iter().flatten() {
        let Some(member) = member(entry) else { continue };
        let name = names.entry(member).or_insert_with(|| member.to_owned());
        // A name that is stored is never given back.
        if entry.column.origin != Origin::Json && entry.name.len() > name.len() {
            *name = entry.name.to_string();
        }
    }
    for (own, name) in &mut names {
        while lists.iter().any(|list| takes_name(list, own, name)) {
            name.insert_str(0, "feature_");
        }
    }
    for entry in lists.iter_mut().flatten() {
        if let Some(name) = member(entry).map(|member| &names[member])
            && !is_same_name(name, &entry.name)
        {
            entry.name = name.clone().into();
        }
    }
}

/// Whether the list has something else than the member `own` under `name`.
fn takes_name(list: &[Entry<'_>], own: &str, name: &str) -> bool {
    let named = |name: &str| {
        list.iter().find(|entry| member(entry).is_none() && is_same_name(&entry.name, name))
    };
    named(name).is_some_and(|other| {
        other.column.role == Role::Property
            || list.iter().any(|entry| member(entry) == Some(own))
            // Lakes of 0.1.0 and other tools' copies do not say which column is the member.
            || named(&format!("feature_{name}")).is_some()
    })
}

fn has_other_column(source: &Source, name: &str) -> bool {
    source.geometries[0].name != name
        && source.columns().any(|column| {
            column.name() != source.geometries[0].name && is_same_name(column.name(), name)
        })
}

/// The first main geometry whose name no input has for another column.
pub(super) fn primary_geometry<'a>(sources: &[&'a Source]) -> Option<&'a GeometryColumn> {
    let (mut all, mut tried) = (sources.iter().map(|source| &source.geometries[0]), HashSet::new());
    let first = all.clone().next();
    let is_free = |name: &str| !sources.iter().any(|source| has_other_column(source, name));
    all.find(|column| tried.insert(&column.name) && is_free(&column.name)).or(first)
}

pub(super) fn check_primary(source: &Source, primary: &GeometryColumn) -> Result<(), ReadError> {
    if !has_other_column(source, &primary.name) {
        return Ok(());
    }
    let (own, others) = (&source.geometries[0].name, &primary.name);
    let fault = format!("its main geometry is {own:?}, but that of the others is {others:?}");
    Err(ReadError::damaged(&source.name, fault))
}
