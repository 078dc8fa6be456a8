//! The levels of directories above the cells, and a partition's value and name at each.
//!
//! With several levels, a partition's value is theirs with `/` between, and so is its name.

use std::borrow::Cow;

use super::{By, Layout, Partition};
use crate::PartitionKey;

/// A null among several values. No text is escaped as this.
const NULL: &str = "%";

#[derive(Clone, Copy)]
pub(crate) struct Level<'a> {
    /// The key in its directories' names.
    pub(crate) name: &'a str,
    /// The column that it stands for, which fixed cells lack.
    pub(crate) column: Option<&'a str>,
    /// Only a lake by columns has one.
    pub(crate) key: Option<&'a PartitionKey>,
    pub(crate) index: usize,
    depth: usize,
}

impl Layout {
    /// Whether readers know a level by its name. Those of an Iceberg table see no cells.
    pub(crate) fn shows(&self, level: &Level<'_>) -> bool {
        self.iceberg.is_none() || level.column.is_some()
    }

    /// From the top. Adaptive cells have none.
    pub(crate) fn levels(&self) -> impl Iterator<Item = Level<'_>> {
        self.keys.partition.iter().enumerate().map(|(index, name)| {
            let key = self.partitioning.keys().get(index);
            let column = match &self.partitioning {
                By::Area { column, .. } => Some(column.as_str()),
                _ => key.map(|key| key.column.as_str()),
            };
            Level { name, column, key, index, depth: self.keys.partition.len() }
        })
    }

    /// Whether some directories are named after this column, which the files then lack.
    pub(crate) fn has_key(&self, column: &str) -> bool {
        self.levels().any(|level| level.is_column() && level.name == column)
    }

    /// The directories of a partition, each with a `/` after it.
    pub(crate) fn folder_of(&self, partition: &Partition) -> String {
        self.levels().map(|level| format!("{}={}/", level.name, level.name_of(partition))).collect()
    }

    /// The name of the partition that a file is in.
    pub(crate) fn name_in<'p>(&self, path: &'p str) -> Option<Cow<'p, str>> {
        let folders = path.split('/').take(self.keys.partition.len());
        let mut names = folders.map(|folder| Some(folder.split_once('=')?.1));
        let first = Cow::from(names.next()??);
        names.try_fold(first, |above, name| Some(format!("{above}/{}", name?).into()))
    }
}

impl Level<'_> {
    /// Whether readers take its directories for the column itself.
    pub(crate) fn is_column(&self) -> bool {
        self.column == Some(self.name)
    }

    /// Its part of a partition's value.
    pub(crate) fn value_in<'v>(&self, value: Option<&'v str>) -> Option<Cow<'v, str>> {
        value_at(value, self.index, self.depth)
    }

    pub(crate) fn value_of<'p>(&self, partition: &'p Partition) -> Option<Cow<'p, str>> {
        self.value_in(partition.value.as_deref())
    }

    pub(crate) fn name_of<'p>(&self, partition: &'p Partition) -> &'p str {
        match self.depth == 1 {
            true => &partition.name,
            false => partition.name.split('/').nth(self.index).unwrap_or_default(),
        }
    }
}

/// The part of a partition's value at one of its `depth` levels.
pub(crate) fn value_at(value: Option<&str>, index: usize, depth: usize) -> Option<Cow<'_, str>> {
    if depth == 1 {
        return value.map(Cow::from);
    }
    let part = value?.split('/').nth(index).filter(|part| *part != NULL)?;
    Some(match part.contains('%') {
        true => part.replace("%2F", "/").replace("%25", "%").into(),
        false => part.into(),
    })
}

/// A partition's value, from that of each level.
pub(crate) fn join_values(mut values: Vec<Option<String>>) -> Option<String> {
    if values.len() == 1 {
        return values.pop().flatten();
    }
    let escaped = values.iter().map(|value| match value {
        Some(text) => text.replace('%', "%25").replace('/', "%2F"),
        None => NULL.to_owned(),
    });
    Some(Vec::from_iter(escaped).join("/"))
}
