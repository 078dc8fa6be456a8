//! A table's columns apart from its rows, as a lake stores them.

use std::sync::Arc;

use arrow_schema::{Field, Schema, SchemaRef};
use serde_json::Value;

use super::pandas::Pandas;
use super::{Contents, Table, columns};
use crate::schema::{
    Column, Content, Marks, Origin, Role, changes, is_renamed, is_same_name, plain_schema,
    respelled, turned_to_text,
};
use crate::{ColumnType, GeometryColumn, ReadError};

/// The columns of a table, and what its geometries mean.
#[derive(Debug, Clone, PartialEq)]
pub struct TableSchema {
    /// The columns as they are declared. Its metadata says what their types cannot, such as that one has been
    /// null so far. That can change while no type does, so a lake stores it with every commit.
    pub declared: SchemaRef,
    /// The columns of geometries, the primary one first.
    pub geometries: Vec<GeometryColumn>,
}

impl TableSchema {
    /// With one more column at its end.
    #[must_use]
    pub fn with_column(&self, field: Field) -> Self {
        let fields = self.declared.fields().iter().cloned().chain([field.into()]);
        let declared =
            Schema::new(Vec::from_iter(fields)).with_metadata(self.declared.metadata().clone());
        Self { declared: Arc::new(declared), ..self.clone() }
    }

    /// How it differs from the schema that it was widened from, in words. If there is no difference,
    /// files of both can lie in one lake.
    pub fn changes_from(&self, earlier: &Self) -> Vec<String> {
        let mut found = Vec::new();
        changes("", &self.columns(), &earlier.columns(), &mut found);
        for (column, old) in self.geometries.iter().zip(&earlier.geometries) {
            let is_changed = column.meaning != old.meaning;
            found.extend(is_changed.then(|| format!("{} has rings of any orientation", old.name)));
        }
        found
    }

    /// Whether a column of `earlier` has another name now.
    pub fn has_renamed(&self, earlier: &Self) -> bool {
        let columns = self.columns();
        earlier.columns().iter().any(|old| is_renamed(old, &columns))
    }

    /// The columns that have become text since `earlier`, and whose older values have lost their spelling.
    pub fn respelled_from(&self, earlier: &Self) -> Vec<String> {
        let mut found = Vec::new();
        respelled("", &self.columns(), &earlier.columns(), &mut found);
        found
    }

    /// The first column that has become text since `earlier` and was not `chosen` to, and the type that it had.
    pub fn turned_to_text_from(
        &self,
        earlier: &Self,
        chosen: &[ColumnType],
    ) -> Option<(String, String)> {
        let is_chosen = |path: &str| chosen.iter().any(|own| own.is_for(path));
        turned_to_text(None, &self.columns(), &earlier.columns(), &is_chosen)
    }

    /// Whether the column or member with these names has had no value, and so has no type yet.
    pub fn has_only_nulls(&self, path: &[String]) -> bool {
        let whole =
            |children| Column { children, ..Column::of_text("", Content::Typed, Origin::Lake) };
        let member = |parent: Column, name: &String| {
            parent.children.into_iter().find(|own| own.name() == name)
        };
        path.iter()
            .try_fold(whole(self.columns()), member)
            .is_some_and(|own| own.content == Content::Nulls)
    }

    /// What a file's footer says of the columns, under `columns` in its `geoshard` entry.
    pub fn marks_for_footer(&self) -> Option<Value> {
        Marks::in_schema(&self.declared).for_footer()
    }

    /// The `pandas` metadata of a file. `key` is a column that only its directory holds.
    pub fn pandas_for_footer(&self, key: Option<&str>) -> Option<String> {
        Pandas::in_schema(&self.declared)?.with_key(key).to_json()
    }

    /// The name of the column that holds the Features' own ids.
    pub(crate) fn feature_id(&self) -> Option<String> {
        let is_id = |column: &Column| matches!(&column.role, Role::Member(name) if name == "id");
        self.columns().into_iter().find(is_id).map(|column| column.name().to_owned())
    }

    pub(super) fn columns(&self) -> Vec<Column> {
        Marks::in_schema(&self.declared).columns(self.declared.fields(), Origin::Lake)
    }
}

impl Table {
    /// Its columns.
    #[doc(hidden)]
    pub fn table_schema(&self) -> TableSchema {
        TableSchema { declared: self.0.declared.clone(), geometries: self.0.geometries.clone() }
    }

    /// The types that the user has chosen for its inputs.
    #[doc(hidden)]
    pub fn chosen_types(&self) -> impl Iterator<Item = &ColumnType> {
        self.kept().flat_map(|source| source.chosen_types())
    }

    /// The same rows, with each column in the form that `retype` gives. A value that does not fit fails as it is read.
    ///
    /// # Errors
    /// The first of `retype`.
    #[doc(hidden)]
    pub fn retyped<E>(&self, retype: impl Fn(&Field) -> Result<Field, E>) -> Result<Self, E> {
        let fields = self
            .0
            .plain
            .fields()
            .iter()
            .map(|field| retype(field))
            .collect::<Result<Vec<_>, E>>()?;
        let declared = Schema::new_with_metadata(fields, self.0.declared.metadata().clone());
        Ok(Self(Arc::new(Contents {
            plain: plain_schema(&declared),
            declared: declared.into(),
            ..(*self.0).clone()
        })))
    }

    /// Fails for a file of JSON in which no position was found, since its members more likely need naming. One whose
    /// columns are mostly those of the other files, or of `lake`, has only records with no fix.
    ///
    /// # Errors
    /// It names the file.
    #[doc(hidden)]
    pub fn check_positions(&self, lake: Option<&TableSchema>) -> Result<(), ReadError> {
        let is_known = |column: &&Column| {
            lake.is_some_and(|lake| {
                lake.declared.fields().iter().any(|field| is_same_name(field.name(), column.name()))
            }) || self
                .kept()
                .any(|other| other.position_fault().is_none() && other.has_column(column.name()))
        };
        for (source, fault) in
            self.kept().filter_map(|source| Some((source, source.position_fault()?)))
        {
            let own = &source.stored[..source.stored.len() - 1];
            if 2 * own.iter().filter(is_known).count() <= own.len() {
                return Err(ReadError::damaged(
                    &source.name,
                    format!(
                        "no record has a position, and {}",
                        fault.to_string().replacen("the record", "the first", 1)
                    ),
                ));
            }
        }
        Ok(())
    }

    /// The same rows under a lake's schema, which is widened as far as they need. The lake's columns come first.
    /// A column is read for this only where its type alone does not say whether its values fit.
    ///
    /// # Errors
    /// If no type holds the values of both.
    #[doc(hidden)]
    pub fn under(&self, lake: &TableSchema) -> Result<Self, ReadError> {
        self.under_with_reserved(lake, &[])
    }

    /// As [`under`](Self::under), and a column that has one of these names gets [another](crate::name_aside).
    ///
    /// # Errors
    /// As there.
    #[doc(hidden)]
    pub fn under_with_reserved(
        &self,
        lake: &TableSchema,
        names: &[&str],
    ) -> Result<Self, ReadError> {
        let Contents { sources, kept, purpose, .. } = &*self.0;
        let unified = columns::unify(sources, kept, Some(lake), names, *purpose)?;
        let mut notes = self.0.notes.clone();
        notes.extend(unified.notes.into_iter().filter(|note| !self.0.notes.contains(note)));
        Ok(Self(Arc::new(Contents {
            plain: plain_schema(&unified.schema.declared),
            declared: unified.schema.declared,
            geometries: unified.schema.geometries,
            targets: unified.targets.into(),
            notes,
            ..(*self.0).clone()
        })))
    }
}
