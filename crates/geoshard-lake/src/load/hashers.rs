//! The ways to hash a row, so that it is known again whatever has become of its columns.

use std::fmt::Display;

use arrow_array::RecordBatch;
use arrow_schema::Fields;
use geoshard_io::TableSchema;

use super::earlier_types::{self, EarlierTypes};
use super::misread::Leniency;
use super::row_hash::{self, Reading};
use crate::error::{During, Result};
use crate::manifest::Sources;

/// Those for one lake, and for rows under one schema.
#[derive(Default)]
pub(super) struct Hashers {
    /// The writer fills it in, so it is no part of a row.
    area_column: Option<String>,
    earlier: Vec<Fields>,
    geometry: String,
    /// For the lake's own rows.
    pub(super) leniency: Leniency,
}

#[derive(Clone, Copy)]
pub(super) struct Hasher<'a> {
    area_column: Option<&'a str>,
    /// Each value counts as it is in the first of these that holds it.
    earlier: &'a [Fields],
    geometry: &'a str,
    leniency: Leniency,
}

impl Hashers {
    pub(super) fn new(
        sources: &Sources,
        schema: &TableSchema,
        area_column: Option<&str>,
        lake: &dyn Display,
    ) -> Result<Self> {
        let earlier = earlier_types::distinct(&sources.schemas, schema.declared.fields(), lake)?;
        Ok(Self {
            area_column: area_column.map(str::to_owned),
            earlier: earlier.into_iter().map(|(_, fields)| fields).collect(),
            geometry: schema.geometries[0].name.clone(),
            leniency: if sources.is_partial { Leniency::SameRow } else { Leniency::None },
        })
    }

    /// One for each schema that a receipt may have been made under. The first is for today's.
    pub(super) fn for_receipts(&self) -> impl Iterator<Item = Hasher<'_>> {
        (0..=self.earlier.len()).rev().map(|oldest| Hasher {
            earlier: &self.earlier[oldest..],
            ..Hasher::exact(self.area_column.as_deref())
        })
    }

    /// It gives a row of an input the hash of that row in the lake, whenever it went in.
    pub(super) fn for_lake_rows(&self) -> Hasher<'_> {
        Hasher {
            area_column: self.area_column.as_deref(),
            earlier: &self.earlier,
            geometry: &self.geometry,
            leniency: self.leniency,
        }
    }
}

impl<'a> Hasher<'a> {
    /// For a new receipt.
    pub(super) fn exact(area_column: Option<&'a str>) -> Self {
        Self { area_column, earlier: &[], geometry: "", leniency: Leniency::None }
    }

    pub(super) fn of_rows(&self, batch: &RecordBatch) -> Result<Vec<u64>> {
        let (is_lenient, mut batch) = (self.leniency != Leniency::None, batch.clone());
        if let Some(at) = batch.schema_ref().index_of(self.geometry).ok().filter(|_| is_lenient) {
            let (schema, mut columns, _) = batch.into_parts();
            columns[at] = self.leniency.of_geometries(&columns[at]);
            batch = RecordBatch::try_new(schema, columns).during("read", self.geometry)?;
        }
        // 0.1.0 had other names for some of OpenStreetMap's classes, which follow from the tags anyway.
        let is_osm = ["osm_type", "osm_id", "tags"].map(|name| batch.column_by_name(name));
        let class = (is_lenient && is_osm.iter().all(Option::is_some)).then_some("class");
        row_hash::of_rows(&batch, &|name| {
            (![self.area_column, class].contains(&Some(name))).then(|| Reading {
                earlier: EarlierTypes::of_column(self.earlier, name),
                leniency: self.leniency,
            })
        })
    }
}
