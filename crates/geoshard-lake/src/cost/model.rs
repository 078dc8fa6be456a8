//! A lake as a reader's pruning sees it. Every value is a number here: text by its rank.

use geoshard_io::Bounds;

use crate::sql::{Atom, Test, Value};

/// The least and the greatest value.
pub(crate) type Span = [f64; 2];
pub(crate) const OPEN: Span = [f64::NEG_INFINITY, f64::INFINITY];
pub(crate) const EMPTY: Span = [f64::INFINITY, f64::NEG_INFINITY];

/// The value of a key that is null.
pub(crate) const NULL_KEY: f64 = f64::MIN;

/// Neighbouring row groups are first tested together, this many at a time.
pub(super) const RUN: usize = 16;

pub(crate) fn hull(a: Span, b: Span) -> Span {
    [a[0].min(b[0]), a[1].max(b[1])]
}

#[derive(Clone, Copy, PartialEq, Default)]
pub(crate) enum Domain {
    Text,
    Number,
    /// In seconds.
    Time,
    /// Statistics on it prune nothing.
    #[default]
    Other,
}

/// A leaf of the files, or a key of the directories.
#[derive(Clone, Default)]
pub(crate) struct Column {
    pub(crate) path: Vec<String>,
    pub(crate) domain: Domain,
    /// The text values in order.
    pub(crate) texts: Vec<String>,
    /// If it is a key, each value as it is spelled and as a number.
    pub(crate) key: Option<Vec<(String, f64)>>,
    pub(crate) is_float32: bool,
    /// Whether row groups share a few least values, and so probably hold much the same values.
    pub(crate) recurs: bool,
    /// The axis of a side of the covering.
    pub(crate) axis: Option<usize>,
}

#[derive(Clone, Default)]
pub(crate) struct Schema {
    pub(crate) columns: Vec<Column>,
    pub(crate) geometry: Option<usize>,
    /// The paths of xmin, ymin, xmax and ymax, as the files spell them.
    pub(crate) covering: Option<[Vec<String>; 4]>,
    pub(crate) has_native_statistics: bool,
    pub(crate) has_only_points: bool,
}

pub(crate) struct Group {
    pub(crate) rows: f64,
    /// How many row groups it stands for, where a sample is too thin to show each.
    pub(crate) count: f64,
    /// Whether those tile its box, or else each spans it.
    pub(crate) is_tiled: bool,
    /// A span for each column, then those of x and y.
    pub(crate) zone: Vec<Span>,
    /// For each column.
    pub(crate) bytes: Vec<f32>,
}

pub(crate) struct File {
    pub(crate) size: f64,
    pub(crate) footer: f64,
    pub(crate) groups: Vec<Group>,
    pub(super) zone: Vec<Span>,
    /// What the engine knows of its zone from an Iceberg manifest, before it opens the file.
    pub(super) bounds: Option<Vec<Span>>,
    pub(super) runs: Vec<Vec<Span>>,
}

pub(crate) struct Model {
    pub(crate) schema: Schema,
    /// In the order of their paths.
    pub(crate) files: Vec<File>,
}

impl File {
    /// `keys` has the value of each column that is one.
    pub(crate) fn new(
        size: f64,
        footer: f64,
        mut groups: Vec<Group>,
        keys: &[(usize, f64)],
        schema: &Schema,
    ) -> Self {
        let mut zone = vec![EMPTY; schema.columns.len() + 2];
        for &(column, value) in keys {
            zone[column] = [value; 2];
            groups.iter_mut().for_each(|group| group.zone[column] = [value; 2]);
        }
        let widen = |mut all: Vec<Span>, one: &[Span]| {
            all.iter_mut().zip(one).for_each(|(all, one)| *all = hull(*all, *one));
            all
        };
        let of_run =
            |run: &[Group]| run.iter().map(|group| &group.zone[..]).fold(zone.clone(), widen);
        let runs = Vec::from_iter(groups.chunks(RUN).map(of_run));
        Self {
            size,
            footer,
            zone: runs.iter().map(Vec::as_slice).fold(zone, widen),
            bounds: None,
            runs,
            groups,
        }
    }

    /// DuckDB uses only the bounds of columns at the top level.
    pub(super) fn in_manifest(self, schema: &Schema, engine: super::Engine) -> Self {
        let is_used = |at: usize| {
            !engine.is_duckdb() || schema.columns.get(at).is_some_and(|own| own.path.len() == 1)
        };
        let bounds =
            self.zone.iter().enumerate().map(|(at, span)| if is_used(at) { *span } else { OPEN });
        Self { bounds: Some(bounds.collect()), ..self }
    }
}

impl Model {
    /// `by` is the column that partitions it.
    pub(crate) fn extents(&self, by: Option<&str>) -> Vec<crate::FileExtent> {
        let column = by.and_then(|name| {
            self.schema
                .columns
                .iter()
                .position(|column| column.path.join(".") == name.to_lowercase())
        });
        let extent = |(index, file): (usize, &File)| {
            let [[xmin, xmax], [ymin, ymax]] = [0, 1].map(|axis| file.zone[self.schema.axis(axis)]);
            let value = column.map(|at| (&self.schema.columns[at], file.zone[at][0])).map(
                |(column, value)| match column.domain {
                    _ if value == NULL_KEY || !value.is_finite() => "no value".to_owned(),
                    Domain::Text => column.texts.get(value as usize).cloned().unwrap_or_default(),
                    _ => value.to_string(),
                },
            );
            let name = format!("file {}", index + 1);
            (xmin <= xmax && [xmin, xmax, ymin, ymax].iter().all(|side| side.is_finite())).then(
                || crate::FileExtent {
                    partition: value.unwrap_or_else(|| name.clone()),
                    name,
                    rows: file.groups.iter().map(|group| group.rows).sum::<f64>() as u64,
                    bytes: file.size as u64,
                    bounds: Bounds { xmin, ymin, xmax, ymax },
                },
            )
        };
        self.files.iter().enumerate().filter_map(extent).collect()
    }
}

impl Group {
    pub(crate) fn extent(&self) -> [Span; 2] {
        [self.zone[self.zone.len() - 2], self.zone[self.zone.len() - 1]]
    }

    pub(crate) fn spans_of(bounds: Bounds) -> [Span; 2] {
        [[bounds.xmin, bounds.xmax], [bounds.ymin, bounds.ymax]]
    }
}

impl Column {
    /// A text that it lacks falls between its neighbours.
    pub(crate) fn rank(&self, text: &str) -> f64 {
        let found = self.texts.binary_search_by(|other| other.as_str().cmp(text));
        found.map_or_else(|after| after as f64 - 0.5, |at| at as f64)
    }

    /// `None` if the value is of another type.
    pub(crate) fn number_for(&self, value: &Value) -> Option<f64> {
        match (self.domain, value) {
            (Domain::Text, Value::Text(text)) => Some(self.rank(text)),
            (Domain::Number, _) => value.number(),
            (Domain::Time, _) => value.time(),
            _ => None,
        }
    }

    /// Makes it a column of these texts.
    pub(crate) fn set_texts(&mut self, mut texts: Vec<String>) {
        texts.sort_unstable();
        texts.dedup();
        self.texts = texts;
    }
}

impl Schema {
    /// The index in a zone of x (0) or y (1).
    pub(crate) fn axis(&self, axis: usize) -> usize {
        self.columns.len() + axis
    }

    /// The column that an atom tests. A log from another database may call the geometry otherwise.
    pub(crate) fn tested_by(&self, atom: &Atom) -> Option<usize> {
        let named = self.columns.iter().position(|column| column.path == atom.column);
        match atom.test {
            Test::Window(..) if named.is_none() || named == self.geometry => self.geometry,
            Test::Window(..) => None,
            _ => named,
        }
    }

    /// The leaves that must be read for a column or a member of one.
    pub(crate) fn leaves(&self, path: &[String]) -> Vec<usize> {
        let under = |path: &[String]| {
            Vec::from_iter(
                (0..self.columns.len()).filter(|&leaf| self.columns[leaf].path.starts_with(path)),
            )
        };
        // Lists and maps have levels in the file that a query does not name.
        (1..=path.len())
            .rev()
            .map(|length| under(&path[..length]))
            .find(|found| !found.is_empty())
            .unwrap_or_default()
    }
}
