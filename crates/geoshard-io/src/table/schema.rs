//! A table's columns apart from its rows, as a lake stores them.

use std::sync::Arc;

use arrow_schema::{Field, Schema, SchemaRef};

use super::Table;
use crate::{GeometryColumn, ReadError};

/// The columns of a table, and what its geometries mean.
#[derive(Debug, Clone, PartialEq)]
pub struct TableSchema {
    /// The columns as they are declared, with any metadata of the whole table.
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
        let is_new =
            |field: &&Arc<Field>| !earlier.declared.fields().iter().any(|own| own == *field);
        self.declared.fields().iter().filter(is_new).map(|field| field.name().clone()).collect()
    }
}

impl Table {
    /// Its columns.
    #[doc(hidden)]
    pub fn table_schema(&self) -> TableSchema {
        TableSchema { declared: self.0.declared.clone(), geometries: self.0.geometries.clone() }
    }

    /// The same rows under a lake's schema, which is widened as far as they need. The lake's columns come first.
    ///
    /// # Errors
    /// If no type holds the values of both.
    #[doc(hidden)]
    pub fn under(&self, lake: &TableSchema) -> Result<Self, ReadError> {
        self.conformed((*lake.declared).clone(), lake.geometries.clone())
    }
}
