//! The one schema of a lake's rows.

use std::fmt::Display;

use arrow_ipc::convert::try_schema_from_ipc_buffer;
use arrow_schema::{DataType, Field};
use base64::prelude::{BASE64_STANDARD, Engine};
use geoshard_io::{GeometryColumn, Input, Location, Table, TableSchema};
use parquet::arrow::encode_arrow_schema;
use serde::{Deserialize, Serialize};

use super::{By, Layout, Manifest, Sources};
use crate::LakeError;
use crate::error::{During, Result};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct StoredSchema {
    /// As in a Parquet footer: Arrow IPC, in base64.
    arrow: String,
    geometries: Vec<GeometryColumn>,
}

impl StoredSchema {
    pub(crate) fn new(schema: &TableSchema, layout: &Layout) -> Self {
        let TableSchema { declared, geometries } = with_area_column(schema.clone(), layout);
        Self { arrow: encode_arrow_schema(&declared), geometries }
    }

    pub(crate) fn decode(&self, lake: &dyn Display) -> Result<TableSchema> {
        let bytes = BASE64_STANDARD.decode(&self.arrow).during("read the schema of", lake)?;
        let declared = try_schema_from_ipc_buffer(&bytes).during("read the schema of", lake)?;
        let main = self.geometries.first().filter(|main| declared.index_of(&main.name).is_ok());
        main.ok_or("it has no geometry").during("read the schema of", lake)?;
        Ok(TableSchema { declared: declared.into(), geometries: self.geometries.clone() })
    }
}

/// The writer fills this column in, so an input need not have it.
fn with_area_column(schema: TableSchema, layout: &Layout) -> TableSchema {
    match &layout.partitioning {
        By::Area { column, .. } if schema.declared.index_of(column).is_err() => {
            schema.with_column(Field::new(column, DataType::Utf8, true))
        }
        _ => schema,
    }
}

impl Manifest {
    /// The columns of its rows, with the one that it is partitioned by, and without the covering.
    pub(crate) fn table_schema(&self, lake: &Location) -> Result<TableSchema> {
        self.schema
            .as_ref()
            .map_or_else(|| self.schema_of_a_file(lake), |schema| schema.decode(lake))
    }

    /// Its record, for a commit that may give the rows another schema.
    pub(crate) fn sources_to_inherit(&self, lake: &Location) -> Result<Sources> {
        let mut sources = self.sources.clone();
        sources.schemas.push(self.stored_schema(lake)?);
        Ok(sources)
    }

    pub(crate) fn stored_schema(&self, lake: &Location) -> Result<StoredSchema> {
        let of_a_file = || Ok(StoredSchema::new(&self.schema_of_a_file(lake)?, &self.layout));
        self.schema.clone().map_or_else(of_a_file, Ok)
    }

    fn schema_of_a_file(&self, lake: &Location) -> Result<TableSchema> {
        for file in self.files.iter() {
            if !lake.join(&file.path).list()?.is_empty() {
                let file = Input::from(lake).file(file.listed());
                let schema = Table::of_files(&[file], &mut |_| Ok(()))?.table_schema();
                return Ok(with_area_column(schema, &self.layout));
            }
        }
        Err(LakeError::Refused(format!(
            "{lake} has lost all its files: `overwrite=` starts it afresh"
        )))
    }
}
