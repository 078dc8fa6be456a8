//! GeoJSON as rows: a column for each property and for each other member, then the geometry.

use std::io;
use std::sync::Arc;

use arrow_array::{ArrayRef, BinaryArray};
use arrow_schema::{DataType, Field, Fields};
use geoshard_core::{Rejection, RejectionKind, check_geojson_crs};
use indexmap::IndexMap;

use super::json_columns::{JsonColumn, Members, members};
use crate::wkb::from_geojson;
use crate::{Batch, RawRecord, ReadError, Reader, Rejected};

const MOST_COLUMNS: usize = 4096;

#[derive(Default)]
pub(super) struct FeatureColumns {
    /// Members of the Feature itself, such as `id`.
    own: IndexMap<String, JsonColumn>,
    properties: IndexMap<String, JsonColumn>,
}

struct Feature<'a> {
    own: Members<'a>,
    properties: Members<'a>,
    wkb: Option<Vec<u8>>,
}

impl<'a> Feature<'a> {
    /// Takes any geometry that has its type's structure. Validation explains those that have not.
    fn parse(raw: RawRecord<'a>) -> Result<Self, Rejection> {
        raw.check_framing()?;
        Self::read(raw.bytes()).ok_or_else(|| {
            let unexplained = || {
                Rejection::new(
                    RejectionKind::Unparseable,
                    "it is not a GeoJSON Feature or geometry",
                )
            };
            raw.parse().err().unwrap_or_else(unexplained)
        })
    }

    fn read(bytes: &'a [u8]) -> Option<Self> {
        let mut own: Members<'a> = serde_json::from_slice(bytes).ok()?;
        let geometry: serde_json::Value = match own.get("type").map(|kind| kind.get()) {
            None | Some("\"Feature\"") => {
                serde_json::from_str(own.shift_remove("geometry")?.get()).ok()?
            }
            Some(_) => {
                own.retain(|name, _| !matches!(name.as_str(), "coordinates" | "geometries"));
                serde_json::from_slice(bytes).ok()?
            }
        };
        own.get("crs").map_or(Ok(()), |crs| check_geojson_crs(crs.get())).ok()?;
        geometry.get("crs").map_or(Ok(()), |crs| check_geojson_crs(&crs.to_string())).ok()?;
        let properties =
            own.get("properties").copied().filter(|properties| properties.get() != "null");
        let properties = properties.map_or(Some(Members::new()), members)?;
        own.retain(|name, _| !matches!(name.as_str(), "type" | "properties" | "bbox" | "crs"));
        let mut wkb = (!geometry.is_null()).then(Vec::new);
        wkb.as_mut().map_or(Some(()), |out| from_geojson::write(&geometry, out))?;
        Some(Self { own, properties, wkb })
    }
}

/// Whether a record can be a row. Validation is far quicker, and what passes it can.
pub(crate) fn check_feature(raw: RawRecord<'_>) -> Result<(), Rejection> {
    raw.parse().map(drop).or_else(|_| Feature::parse(raw).map(drop))
}

impl FeatureColumns {
    /// Reads all of an input for its columns and its count of rows.
    pub(super) fn learn(
        mut reader: Reader,
        on_rejected: &mut dyn FnMut(&[Rejected]) -> io::Result<()>,
    ) -> Result<(Self, u64), ReadError> {
        let (mut columns, mut rows, mut batch) = (Self::default(), 0, Batch::default());
        while reader.read_batch(&mut batch)? {
            let mut rejected = Vec::new();
            for raw in batch.iter() {
                match Feature::parse(raw) {
                    Ok(feature) => {
                        rows += 1;
                        for (known, values) in [
                            (&mut columns.own, feature.own),
                            (&mut columns.properties, feature.properties),
                        ] {
                            values.into_iter().for_each(|(name, value)| {
                                known.entry(name).or_default().admit(value, 0)
                            });
                        }
                    }
                    Err(rejection) => rejected.push(raw.rejected(rejection)),
                }
            }
            on_rejected(&rejected).map_err(|cause| ReadError::damaged(reader.name(), cause))?;
            if columns.own.len() + columns.properties.len() > MOST_COLUMNS {
                return Err(ReadError::damaged(
                    reader.name(),
                    format!("it is over the limit of {MOST_COLUMNS} distinct properties"),
                ));
            }
        }
        Ok((columns, rows))
    }

    /// The columns whose values became text because they have several types.
    pub(super) fn mixed(&self) -> impl Iterator<Item = &str> {
        let columns = self.own.iter().chain(&self.properties);
        columns.filter(|(_, column)| column.is_mixed()).map(|(name, _)| name.as_str())
    }

    pub(super) fn geometry_name(&self) -> &str {
        crate::geometry::geometry_name(self.properties.keys())
    }

    pub(super) fn fields(&self) -> Fields {
        let own = self.own.iter().map(|(name, column)| {
            let mut name = name.clone();
            while self.properties.keys().any(|taken| taken.eq_ignore_ascii_case(&name)) {
                name.insert_str(0, "feature_");
            }
            Field::new(name, column.data_type(), true)
        });
        let properties =
            self.properties.iter().map(|(name, column)| Field::new(name, column.data_type(), true));
        own.chain(properties)
            .chain([Field::new(self.geometry_name(), DataType::Binary, true)])
            .collect()
    }

    /// An array for each of `fields`. The records that `learn` rejected are passed over.
    pub(super) fn build(&self, batch: &Batch) -> Vec<ArrayRef> {
        let features: Vec<Feature<'_>> =
            batch.iter().filter_map(|raw| Feature::parse(raw).ok()).collect();
        let own = self.own.iter().map(|(name, column)| {
            column.build_member(name, features.iter().map(|feature| &feature.own))
        });
        let properties = self.properties.iter().map(|(name, column)| {
            column.build_member(name, features.iter().map(|feature| &feature.properties))
        });
        let geometry: ArrayRef =
            Arc::new(BinaryArray::from_iter(features.iter().map(|feature| feature.wkb.as_ref())));
        own.chain(properties).chain([geometry]).collect()
    }
}
