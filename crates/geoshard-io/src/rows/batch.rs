//! An Arrow batch whose rows are records. Text is made for the whole batch, the first time that it is needed.

use std::sync::{Arc, LazyLock, OnceLock};

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryArray, FixedSizeBinaryArray, RecordBatch, StringArray};
use arrow_json::writer::make_encoder;
use arrow_schema::{ArrowError, FieldRef};
use geoshard_core::{LonLat, Record, RecordContent, Rejection, RejectionKind, field_text, json_at};

use super::as_text;
use super::infinities::encoder_options;
use crate::geometry::unparseable;
use crate::{Edges, Wkb};

pub(crate) struct RowBatch {
    properties: OnceLock<Vec<Property>>,
    deferred: Option<DeferredColumns>,
    geometries: BinaryArray,
    edges: Edges,
    /// A record's edges are planar, so each curved geometry is converted.
    planar: OnceLock<Vec<Converted>>,
    features: OnceLock<Texts>,
}

/// The WKB that takes a geometry's place, if it needs any.
type Converted = Result<Option<Vec<u8>>, Rejection>;

/// All the columns of some rows, with the geometry last. They are made when they are first needed.
#[derive(Debug, Clone)]
pub(crate) struct DeferredColumns {
    batch: Arc<LazyLock<RecordBatch, MakeBatch>>,
    first_row: usize,
}

type MakeBatch = Box<dyn FnOnce() -> RecordBatch + Send>;

impl DeferredColumns {
    pub(crate) fn new(make: impl FnOnce() -> RecordBatch + Send + 'static) -> Self {
        Self { batch: Arc::new(LazyLock::new(Box::new(make))), first_row: 0 }
    }

    pub(super) fn skipping(&self, rows: usize) -> Self {
        Self { batch: self.batch.clone(), first_row: self.first_row + rows }
    }
}

struct Property {
    field: FieldRef,
    /// Of a type that has a spelling in JSON.
    array: ArrayRef,
    json: OnceLock<Texts>,
}

/// One text a row.
struct Texts {
    bytes: Vec<u8>,
    /// Each starts where the one before it ends.
    ends: Vec<usize>,
}

struct Row<'a>(&'a RowBatch, usize);

impl RowBatch {
    /// `main` is the column of geometries, as WKB. Any `deferred` columns take the place of the others.
    pub(crate) fn new(
        batch: &RecordBatch,
        main: usize,
        deferred: Option<DeferredColumns>,
    ) -> Result<Self, ArrowError> {
        let properties = match deferred {
            Some(_) => OnceLock::new(),
            None => Self::properties_of(batch, main)?.into(),
        };
        let geometries = batch.column(main).as_binary().clone();
        let (planar, features) = Default::default();
        Ok(Self { properties, deferred, geometries, edges: Edges::Planar, planar, features })
    }

    pub(crate) fn with_edges(self, edges: Edges) -> Self {
        Self { edges, ..self }
    }

    /// The row's geometry with planar edges, unless its own will do.
    #[inline]
    pub(crate) fn planar(&self, row: usize) -> Result<Option<&[u8]>, Rejection> {
        if self.edges == Edges::Planar {
            return Ok(None);
        }
        self.converted()[row].as_ref().map(Option::as_deref).map_err(Rejection::clone)
    }

    fn converted(&self) -> &[Converted] {
        self.planar.get_or_init(|| {
            let parsed = self.geometries.iter().map(|bytes| Wkb::parse(bytes?));
            parsed.map(|wkb| wkb.map_or(Ok(None), |wkb| self.edges.to_planar(&wkb))).collect()
        })
    }

    fn properties(&self) -> &[Property] {
        self.properties.get_or_init(|| {
            let Some(DeferredColumns { batch, first_row }) = &self.deferred else {
                return Vec::new();
            };
            let batch = batch.slice(*first_row, self.geometries.len());
            Self::properties_of(&batch, batch.num_columns() - 1)
                .expect("columns that are read from text have a spelling in JSON")
        })
    }

    fn properties_of(batch: &RecordBatch, main: usize) -> Result<Vec<Property>, ArrowError> {
        let columns = batch.schema_ref().fields().iter().zip(batch.columns()).enumerate();
        let properties = columns.filter(|(at, _)| *at != main).map(|(_, (field, array))| {
            let array = match array.as_fixed_size_binary_opt() {
                Some(ids) if field.extension_type_name() == Some("arrow.uuid") => {
                    uuids_as_text(ids)
                }
                _ if make_encoder(field, array, &encoder_options()).is_ok() => array.clone(),
                _ => as_text(array)?,
            };
            Ok(Property { field: field.clone(), array, json: OnceLock::new() })
        });
        properties.collect()
    }

    #[inline]
    pub(crate) fn record(&self, row: usize) -> Result<Record<'_>, Rejection> {
        let null = || Rejection::new(RejectionKind::Empty, "the geometry is null");
        let bytes = self.planar(row)?.or(self.geometry(row)).ok_or_else(null)?;
        if let Some(point) = valid_point(bytes) {
            return Ok(Record::new(point.into(), Row(self, row)));
        }
        let wkb = Wkb::parse(bytes);
        let wkb =
            wkb.ok_or_else(|| unparseable("the geometry is not WKB of an OGC simple feature"))?;
        Ok(Record::new(wkb.validated()?, Row(self, row)))
    }

    /// A geometry that is not WKB is given as a string of hexadecimal digits.
    pub(crate) fn feature(&self, row: usize) -> &[u8] {
        let write = || {
            let name = |property: &Property| {
                format!("{}:", serde_json::Value::from(&**property.field.name()))
            };
            let properties =
                Vec::from_iter(self.properties().iter().map(|one| (name(one), one.json())));
            Texts::new(self.geometries.len(), |row, out| {
                out.extend_from_slice(b"{\"type\":\"Feature\",\"properties\":{");
                for (name, values) in &properties {
                    out.extend_from_slice(name.as_bytes());
                    out.extend_from_slice(values.get(row));
                    out.push(b',');
                }
                out.pop_if(|last| *last == b',');
                out.extend_from_slice(b"},\"geometry\":");
                let geometry = self.planar(row).ok().flatten().or(self.geometry(row));
                match geometry.map(|bytes| Wkb::parse(bytes).ok_or(bytes)) {
                    None => out.extend_from_slice(b"null"),
                    Some(Ok(wkb)) => wkb.write_geojson(out),
                    Some(Err(bytes)) => {
                        let digits =
                            String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}")));
                        out.extend(format!("\"{digits}\"").bytes());
                    }
                }
                out.push(b'}');
            })
        };
        self.features.get_or_init(write).get(row)
    }

    #[inline]
    fn geometry(&self, row: usize) -> Option<&[u8]> {
        self.geometries.is_valid(row).then(|| self.geometries.value(row))
    }

    /// The JSON at a path that starts with a column's name, of which the longest wins.
    fn value(&self, row: usize, path: &str) -> Option<&str> {
        let found = self.properties().iter().filter_map(|property| {
            let rest = path.strip_prefix(&**property.field.name())?;
            let inner = if rest.is_empty() { None } else { Some(rest.strip_prefix('.')?) };
            let json = str::from_utf8(property.json().get(row)).ok()?;
            Some((
                path.len() - rest.len(),
                inner.map_or(Some(json), |inner| json_at(json, inner, |a, b| a == b))?,
            ))
        });
        found.max_by_key(|(length, _)| *length).map(|(_, json)| json)
    }
}

impl RecordContent for Row<'_> {
    fn bytes(&self) -> &[u8] {
        self.0.feature(self.1)
    }

    /// It is what the row's Feature would give, so a value has one key in a table and in a topic.
    fn field(&self, path: &str) -> Result<String, Rejection> {
        let Self(rows, row) = *self;
        let of_feature = || json_at(str::from_utf8(rows.feature(row)).ok()?, path, |a, b| a == b);
        let is_features_own =
            matches!(path.split('.').next(), Some("type" | "properties" | "geometry"));
        let value = rows.value(row, path).filter(|value| *value != "null");
        field_text(value.or_else(|| is_features_own.then(of_feature).flatten()), path)
            .map(String::from)
    }

    fn is_geojson(&self) -> bool {
        true
    }
}

impl Property {
    fn json(&self) -> &Texts {
        self.json.get_or_init(|| {
            let options = encoder_options();
            let mut encoder = make_encoder(&self.field, &self.array, &options)
                .expect("its type was chosen to have one");
            Texts::new(self.array.len(), |row, out| match encoder.is_null(row) {
                true => out.extend_from_slice(b"null"),
                false => encoder.encode(row, out),
            })
        })
    }
}

impl Texts {
    fn new(count: usize, mut write: impl FnMut(usize, &mut Vec<u8>)) -> Self {
        let mut bytes = Vec::new();
        let end = |row| {
            write(row, &mut bytes);
            bytes.len()
        };
        let ends = (0..count).map(end).collect();
        Self { bytes, ends }
    }

    fn get(&self, row: usize) -> &[u8] {
        &self.bytes[row.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[row]]
    }
}

/// The commonest geometry by far is a little-endian point in two dimensions, which need only be in range.
#[inline]
fn valid_point(wkb: &[u8]) -> Option<LonLat> {
    let ([x, y], []) = wkb.strip_prefix(&[1, 1, 0, 0, 0])?.as_chunks() else { return None };
    LonLat::new(f64::from_le_bytes(*x), f64::from_le_bytes(*y)).ok()
}

/// With hyphens, or the same id would be another key than it is in JSON.
pub(crate) fn uuids_as_text(ids: &FixedSizeBinaryArray) -> ArrayRef {
    let spell = |id: &[u8]| {
        let digits = format!("{:032x}", u128::from_be_bytes(id.try_into().ok()?));
        Some([0..8, 8..12, 12..16, 16..20, 20..32].map(|group| &digits[group]).join("-"))
    };
    Arc::new(StringArray::from_iter(ids.iter().map(|id| spell(id?))))
}
