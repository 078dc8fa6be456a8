//! The columns of JSON records: their text in each batch, and their types over all batches.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::builder::{ArrayBuilder, StringBuilder};
use arrow_array::{ArrayRef, NullArray, RecordBatch};
use arrow_schema::DataType;
use geoshard_core::Rejection;
use indexmap::IndexMap;

use super::types::{JsonColumn, Members};
use crate::geometry::geometry_name;
use crate::json_format::{Member, is_same_name, unquoted};
use crate::schema::{self, Column, Origin, Role, Twins};

pub(super) const MOST_COLUMNS: usize = 4096;

/// In a stored batch these start the names, since a Feature and its properties may each have an `id`.
const PREFIXES: [&str; 2] = ["feature.", "properties."];

/// Each column is where its name first appeared.
#[derive(Default)]
pub(in crate::table) struct FeatureColumns {
    /// Members of the Feature itself, such as `id`.
    own: Members,
    properties: Members,
    pub(super) has_position: bool,
    pub(super) position_fault: Option<Rejection>,
}

/// The members of a batch of objects. A string is held as its value, and anything else as its JSON.
pub(super) struct TextColumns {
    columns: IndexMap<String, (JsonColumn, StringBuilder)>,
    /// The column of each member of the last object, and whether no later member had its name.
    last_shape: Vec<(usize, bool)>,
    twins: Twins,
    rows: usize,
    expected_rows: usize,
}

impl TextColumns {
    pub(super) fn new(expected_rows: usize) -> Self {
        Self {
            columns: IndexMap::new(),
            last_shape: Vec::new(),
            twins: Twins::default(),
            rows: 0,
            expected_rows,
        }
    }

    #[inline]
    pub(super) fn add(&mut self, members: &[Member<'_>]) {
        let is_same = |(&(at, _), (name, _)): (&(usize, bool), &Member<'_>)| {
            self.columns.get_index(at).is_some_and(|(known, _)| is_same_name(known, name))
        };
        if self.last_shape.len() != members.len()
            || !self.last_shape.iter().zip(members).all(is_same)
        {
            self.find_columns(members);
        }
        for (&(at, is_last), &(_, value)) in self.last_shape.iter().zip(members) {
            if is_last && value != "null" {
                let (kind, texts) = &mut self.columns[at];
                kind.admit(value, 0);
                if texts.len() < self.rows {
                    texts.append_nulls(self.rows - texts.len());
                }
                texts.append_value(unquoted(value));
            }
        }
        self.rows += 1;
    }

    fn find_columns(&mut self, members: &[Member<'_>]) {
        self.last_shape.clear();
        // One column past the limit fails the input, so more would only take memory.
        for (name, _) in members {
            let at = match self.columns.get_index_of(&**name) {
                Some(at) => at,
                None if self.columns.len() > MOST_COLUMNS => return self.last_shape.clear(),
                None => {
                    // A column that the first object lacks may well be sparse.
                    let rows = if self.rows == 0 { self.expected_rows } else { 0 };
                    let texts = StringBuilder::with_capacity(rows, 12 * rows);
                    self.twins.add_name(name);
                    self.columns.insert_full(name.to_string(), (JsonColumn::Null, texts)).0
                }
            };
            self.last_shape.push((at, true));
        }
        self.twins.add_object(members.iter().map(|(name, _)| &**name));
        let mut is_taken = vec![false; self.columns.len()];
        for (at, is_last) in self.last_shape.iter_mut().rev() {
            *is_last = !std::mem::replace(&mut is_taken[*at], true);
        }
    }
}

impl FeatureColumns {
    /// A batch to store, and the types that hold its values.
    pub(super) fn of_batch(
        own: TextColumns,
        properties: TextColumns,
        geometries: ArrayRef,
    ) -> (RecordBatch, Self) {
        let mut arrays = vec![("geometry".to_owned(), geometries)];
        let mut finish = |prefix: &str, TextColumns { columns, twins, rows, .. }| {
            let kinds = columns.into_iter().map(|(name, (kind, mut texts))| {
                if !texts.is_empty() {
                    texts.append_nulls(rows - texts.len());
                    arrays.push(([prefix, &name].concat(), Arc::new(texts.finish())));
                }
                (name, kind)
            });
            Members { columns: kinds.collect(), twins }
        };
        let columns = Self {
            own: finish(PREFIXES[0], own),
            properties: finish(PREFIXES[1], properties),
            ..Self::default()
        };
        (RecordBatch::try_from_iter(arrays).expect("each column has every row"), columns)
    }

    /// Makes room for the values of a later batch.
    pub(super) fn widen(&mut self, later: Self) {
        self.own.widen(later.own);
        self.properties.widen(later.properties);
        self.has_position |= later.has_position;
        self.position_fault = self.position_fault.take().or(later.position_fault);
    }

    /// Why no record has a position, if some lack even the members for one.
    pub(in crate::table) fn position_fault(&self) -> Option<&Rejection> {
        self.position_fault.as_ref().filter(|_| !self.has_position)
    }

    pub(super) fn count(&self) -> usize {
        self.own.columns.len() + self.properties.columns.len()
    }

    /// The columns whose values became text because they have several types.
    pub(in crate::table) fn mixed(&self) -> impl Iterator<Item = &str> {
        let columns = self.own.columns.iter().chain(&self.properties.columns);
        columns.filter(|(_, column)| column.is_mixed()).map(|(name, _)| name.as_str())
    }

    /// The Feature's own members, its properties and the geometry, under names that differ.
    pub(in crate::table) fn guesses(&self) -> Vec<Column> {
        let names = self.properties.columns.keys();
        let own = self.own.guesses().map(|column| {
            let (role, mut name) =
                (Role::Member(column.name().to_owned()), column.name().to_owned());
            let is_taken = |name: &str| {
                schema::is_same_name(name, "geometry")
                    || names.clone().any(|taken| schema::is_same_name(taken, name))
                    || (name != column.name() && self.own.columns.contains_key(name))
            };
            while is_taken(&name) {
                name.insert_str(0, "feature_");
            }
            Column { field: column.field.clone().with_name(name), role, ..column }
        });
        let properties =
            self.properties.guesses().map(|column| Column { role: Role::Property, ..column });
        let mut columns = Vec::from_iter(own.chain(properties));
        let geometry = geometry_name(columns.iter().map(|column| column.field.name()));
        columns.push(Column::guess(geometry, DataType::Binary, Origin::Declared));
        columns
    }

    /// An array for each of its [`guesses`](Self::guesses), from a stored batch.
    pub(in crate::table) fn texts(&self, batch: &RecordBatch) -> Vec<ArrayRef> {
        let mut arrays = Vec::with_capacity(self.count() + 1);
        let missing: ArrayRef = Arc::new(NullArray::new(batch.num_rows()));
        for (prefix, members) in PREFIXES.into_iter().zip([&self.own, &self.properties]) {
            let stored = batch.schema_ref().fields().iter().zip(batch.columns());
            let stored: HashMap<&str, &ArrayRef> = stored
                .filter_map(|(field, texts)| Some((field.name().strip_prefix(prefix)?, texts)))
                .collect();
            let texts = members.columns.keys().map(|name| stored.get(&**name).copied());
            arrays.extend(texts.map(|texts| texts.unwrap_or(&missing).clone()));
        }
        arrays.push(batch.column(0).clone());
        arrays
    }
}
