//! Where a commit's preparation depends on the lake's format.

use geoshard_io::{Location, Table, TableSchema};

use super::encoder::covering_field;
use super::{Transaction, WriteOptions, layout};
use crate::commit::Writer;
use crate::commit::iceberg::{self, NumberedColumns};
use crate::error::Result;
use crate::manifest::{Layout, StoredSchema};
use crate::{GeoParquet, LakeError};

/// A table keeps its version through an overwrite, since its older snapshots stay.
pub(super) fn geoparquet_for_iceberg(
    writer: &Writer,
    options: &WriteOptions,
) -> Result<GeoParquet> {
    let stored = writer.base().map(|base| base.layout.settings.geoparquet);
    let asked = options.iceberg_version.and(options.wanted_geoparquet());
    match stored.or(asked).unwrap_or(GeoParquet::V1_1) {
        own if asked.is_some_and(|asked| asked != own) => Err(LakeError::Refused(format!(
            "{} keeps its Iceberg version: write the table to a new place",
            writer.lake
        ))),
        // A layout file names 1.1 whether or not anyone chose it.
        GeoParquet::V1_1 if options.geoparquet == Some(GeoParquet::V2_0) => Err(LakeError::Option(
            "in an Iceberg table, Parquet's geometry type needs `iceberg_version=3`".into(),
        )),
        own => Ok(own),
    }
}

/// An Iceberg table's columns once it has this schema.
pub(crate) fn numbered(
    layout: &Layout,
    schema: &TableSchema,
    lake: &Location,
) -> Result<Option<NumberedColumns>> {
    let Some(mut columns) = layout.iceberg.clone() else { return Ok(None) };
    let with_area = StoredSchema::new(schema, layout).decode(lake)?;
    columns.follow(
        &with_area,
        &covering_field(layout),
        layout.settings.geoparquet == GeoParquet::V2_0,
    )?;
    Ok(Some(columns))
}

impl Writer {
    /// Why the table cannot have these columns while it has another branch.
    pub(crate) fn fault_for_branch(&self, columns: Option<&NumberedColumns>) -> Option<String> {
        let (branch, earlier) = (self.branch.as_ref()?, self.base()?.layout.iceberg.as_ref()?);
        columns?.renumbers(&earlier.fields).then(|| {
            format!("this changes a column's type, so the table's branch {branch:?} would show it as null: drop that, or make it a tag")
        })
    }

    /// Whether an engine may list the lake's files while a commit changes them one by one.
    pub(crate) fn has_listing_readers(&self, no_readers: bool) -> bool {
        !self.is_iceberg && self.lake.local_path().is_none() && !no_readers
    }

    /// For a commit that writes files in place of others.
    pub(crate) fn refuse_replacing(&self, no_readers: bool) -> Result<()> {
        if self.has_listing_readers(no_readers) && !self.is_dry_run() {
            return Err(LakeError::Refused(format!(
                "this replaces files of {}, and an engine that lists them meanwhile would see rows twice: give `no_readers=` \
                 if none does, or keep the rows in an Iceberg table, with `table_format=iceberg`",
                self.lake
            )));
        }
        Ok(())
    }

    /// The same rows, in types that the lake can store.
    pub(crate) fn storable(&self, table: Table) -> Result<Table> {
        if self.is_iceberg { iceberg::storable(&table) } else { Ok(table) }
    }
}

impl Transaction {
    pub(crate) fn storable(&self, table: Table) -> Result<Table> {
        self.writer.storable(table)
    }

    pub(crate) fn has_listing_readers(&self) -> bool {
        self.writer.has_listing_readers(self.no_readers)
    }

    /// Comes before files with these columns are written, and after those that they replace were taken out.
    pub(super) fn prepare_files(&mut self, schema: &TableSchema) -> Result<()> {
        if self.removed.0 > 0 {
            self.writer.refuse_replacing(self.no_readers)?;
        }
        self.number_columns(schema)
    }

    pub(super) fn number_columns(&mut self, schema: &TableSchema) -> Result<()> {
        let columns = numbered(&self.commit.next.layout, schema, self.lake())?;
        if let Some(fault) = self.writer.fault_for_branch(columns.as_ref()) {
            return Err(LakeError::Refused(fault));
        }
        self.commit.next.layout.iceberg = columns;
        Ok(())
    }

    /// Whether the lake's files stay as they are, when `table` widens its schema.
    pub(crate) fn widens_in_place(&self, table: &Table) -> Result<bool> {
        let (own, schema) = (&self.commit.next.layout, table.table_schema());
        let evolved =
            layout::evolve(own, table, &vec![None; own.keys.partition.len()], &mut Vec::new());
        let Some(old) = own.iceberg.as_ref().filter(|_| evolved == *own) else { return Ok(false) };
        let is_read = numbered(own, &schema, self.lake())?.is_some_and(|new| new.reads(old));
        Ok(is_read && !schema.has_renamed(&self.schema()?))
    }
}
