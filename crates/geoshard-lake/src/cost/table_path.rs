//! Tells from two names or paths whether they are of one table.

use std::collections::BTreeSet;

use geoshard_io::Location;

use super::model::Schema;
use crate::log::Log;
use crate::sql::TableName;

/// The highest [`TablePaths::naming`].
pub(super) const AT_OWN_PATH: u8 = 3;

/// Overture's releases keep each table under these keys.
const TABLE_KEYS: [&str; 2] = ["theme", "type"];

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Table {
    Dotted(Vec<String>),
    /// The parts of its path in lower case, without its partitions and files.
    Path(Vec<String>),
    /// Files whose path is a parameter.
    Unknown,
}

/// This table's own paths, and how a log's compare with them.
pub(super) struct TablePaths {
    own: Vec<Vec<String>>,
    /// The keys that part one table from another. Any other parts a table into partitions.
    table_keys: BTreeSet<String>,
}

fn parts(path: &str) -> Vec<String> {
    // What follows `?` in a URL is a query string, and elsewhere it is a wildcard.
    let path = if path.starts_with("http") { path.split('?').next().unwrap_or(path) } else { path };
    let parts = path.trim_start_matches("file://").split(['/', '\\']);
    parts.filter(|part| !matches!(*part, "" | "." | ".." | "~")).map(str::to_lowercase).collect()
}

/// What a part of a path calls a table: `places` for `theme=places` and for `places_2024.parquet`.
fn name_in(part: &str) -> &str {
    if let Some((_, value)) = part.split_once('=') {
        return value;
    }
    let Some(end) = part.find(['.', '*', '?', '[', '{']) else { return part };
    let is_numbered = |at: &usize| part[at + 1..end].starts_with(|c: char| c.is_ascii_digit());
    let number = part[..end].match_indices(['-', '_']).map(|(at, _)| at).find(is_numbered);
    part[..number.unwrap_or(end)].trim_end_matches(['-', '_'])
}

impl Table {
    /// Whether a read of `other` is one of this table. A name may lack its schema, and a path be relative.
    pub(super) fn takes_in(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Dotted(a), Self::Dotted(b)) => a.ends_with(b) || b.ends_with(a),
            (Self::Path(a), Self::Path(b)) if !a.is_empty() && !b.is_empty() => {
                a.ends_with(b) || b.starts_with(a)
            }
            _ => self == other,
        }
    }
}

impl TablePaths {
    pub(super) fn new(locations: &[Location], log: &Log, schema: &Schema) -> Self {
        let absolute = |location: &Location| match location.to_string() {
            url if url.contains("://") => parts(&url),
            path => {
                let whole = std::fs::canonicalize(&path);
                parts(&whole.map_or(path, |whole| whole.to_string_lossy().into_owned()))
            }
        };
        let own = Vec::from_iter(locations.iter().map(absolute));
        let key = |part: &String| Some(part.split_once('=')?.0.to_owned());
        let mut table_keys = BTreeSet::from_iter(own.iter().flatten().filter_map(key));
        let is_column = |key: &str| schema.columns.iter().any(|column| column.path == [key]);
        table_keys.extend(TABLE_KEYS.into_iter().filter(|key| !is_column(key)).map(str::to_owned));
        let is_own_name = |part: &String| {
            own.iter().any(|own| own.last().is_some_and(|last| name_in(last) == name_in(part)))
        };
        for name in log.queries.iter().flat_map(|query| &query.scans).flat_map(|scan| &scan.names) {
            if let TableName::Location(path) = name {
                table_keys.extend(parts(path).iter().find(|part| is_own_name(part)).and_then(key));
            }
        }
        let mut paths = Self { own: Vec::new(), table_keys };
        paths.own = own.into_iter().map(|own| paths.root(own)).collect();
        paths
    }

    pub(super) fn table(&self, name: &TableName) -> Table {
        match name {
            TableName::Dotted(parts) => Table::Dotted(parts.clone()),
            TableName::Location(path) if path.contains(['/', '\\', '.']) => {
                Table::Path(self.root(parts(path)))
            }
            TableName::Location(_) => Table::Unknown,
        }
    }

    /// A path without the partitions and the files at its end, and with `*` for those before.
    fn root(&self, mut parts: Vec<String>) -> Vec<String> {
        let is_file = parts.last().is_some_and(|last| !last.contains('=') && name_in(last) != last);
        let file = parts.pop_if(|_| is_file);
        for part in &mut parts {
            let is_partition =
                part.split_once('=').is_some_and(|(key, _)| !self.table_keys.contains(key));
            if is_partition || part.contains(['*', '?', '[', '{']) {
                "*".clone_into(part);
            }
        }
        // A file of its own name is a table, unless it lies in a partition.
        let is_nameless = |part: &String| !part.contains(char::is_alphabetic);
        let is_in_partition = parts.last().is_some_and(|last| last == "*" || last.contains('='));
        let is_piece =
            |file: &str| matches!(name_in(file), "part" | "data") && !file.starts_with("data.");
        let file = file.filter(|file| !is_in_partition && !is_piece(file));
        parts.extend(file.map(|file| name_in(&file).to_owned()));
        while parts.pop_if(|last| is_nameless(last)).is_some() {}
        parts
    }

    /// How surely a table is this one by its name: 0 if not at all, 1 if a folder above it has this
    /// one's name, 2 if it has that name, and [`AT_OWN_PATH`].
    pub(super) fn naming(&self, table: &Table) -> u8 {
        let (Table::Dotted(parts) | Table::Path(parts)) = table else { return 0 };
        let is_path = matches!(table, Table::Path(_));
        let naming = |own: &Vec<String>| {
            let is_own =
                |part: &String| own.last().is_some_and(|last| name_in(last) == name_in(part));
            match parts.last() {
                Some(_) if is_path && (own.ends_with(parts) || parts.starts_with(own)) => {
                    AT_OWN_PATH
                }
                Some(last) if is_own(last) => 2,
                _ => u8::from(is_path && parts.iter().any(is_own)),
            }
        };
        self.own.iter().filter(|own| !own.is_empty()).map(naming).max().unwrap_or(0)
    }

    /// Whether its path has another value for a key in this table's own path.
    pub(super) fn is_sibling(&self, table: &Table) -> bool {
        let Table::Path(parts) = table else { return false };
        let differs = |own: &String| {
            let key = own.split_inclusive('=').next().filter(|key| key.ends_with('='));
            key.is_some_and(|key| {
                parts.iter().any(|part| part.starts_with(key)) && !parts.contains(own)
            })
        };
        self.own.iter().all(|own| own.iter().any(differs))
    }
}
