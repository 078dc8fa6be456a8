//! What the footers of any lake say, file by file.

use std::sync::Mutex;

use arrow_schema::SchemaRef;
use geoshard_io::{
    Bounds, Footer, GeometryColumn, Listed, Location, ReadError, refuse_other_table,
};
use parquet::basic::LogicalType;
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::statistics::Statistics;
use serde_json::Value;

use crate::LakeError;
use crate::error::Result;
use crate::manifest::{MANIFEST, Manifest};

/// Footers in an object store are slow to fetch and cheap to parse.
const READERS: usize = 8;

pub(crate) struct FileFacts {
    pub(crate) schema: SchemaRef,
    pub(crate) geometry: Option<GeometryColumn>,
    /// The `geo` metadata's version, and its entry for the primary column.
    pub(crate) version: Option<String>,
    pub(crate) declared_bbox: Option<Vec<f64>>,
    pub(crate) declares_types: bool,
    pub(crate) native_type: bool,
    pub(crate) covering_exists: bool,
    pub(crate) double_covering: bool,
    pub(crate) groups: Vec<GroupFacts>,
}

pub(crate) struct GroupFacts {
    pub(crate) rows: u64,
    pub(crate) extent: Extent,
}

/// Where a row group lies, by its statistics.
#[derive(Clone, Copy)]
pub(crate) enum Extent {
    Unknown,
    /// Every row's box is null.
    Empty,
    Known {
        bounds: Bounds,
        /// The box round the rows' south-west corners, which large geometries do not stretch.
        corners: Bounds,
        /// Whether some row's box must have xmin > xmax.
        wraps: bool,
    },
}

/// Whether it is a lake of ours that has no rows now.
pub(crate) fn is_emptied(lake: &Location, manifest: &Result<Option<Manifest>>) -> Result<bool> {
    let has_none = matches!(manifest, Ok(Some(own)) if own.is_lake() && own.files.is_empty());
    Ok(has_none && !lake.list()?.iter().any(Listed::looks_like_parquet))
}

/// The lake's Parquet files, hidden ones too, and its other files.
pub(crate) fn list(lake: &Location) -> Result<(Vec<Listed>, Vec<Listed>)> {
    let listed = lake.list()?;
    refuse_other_table(lake, &listed)?;
    let (data, others): (Vec<_>, Vec<_>) =
        listed.into_iter().partition(|file| file.path.is_empty() || file.looks_like_parquet());
    if data.is_empty() {
        return Err(LakeError::Refused(
            match lake.is_snapshot() || others.iter().any(|file| file.path == MANIFEST) {
                true => format!("{lake} has no rows, and so no files"),
                false => format!("there is no lake at {lake}: no Parquet file is there"),
            },
        ));
    }
    Ok((data, others))
}

pub(crate) fn read_all(lake: &Location, files: &[Listed]) -> Vec<Result<FileFacts, ReadError>> {
    read_footers(lake, files, FileFacts::new)
}

/// Keeps of each footer only what `summarize` makes of it.
pub(crate) fn read_footers<T: Send>(
    lake: &Location,
    files: &[Listed],
    summarize: impl Fn(&Footer) -> T + Sync,
) -> Vec<Result<T, ReadError>> {
    let mut facts: Vec<Option<Result<T, ReadError>>> = files.iter().map(|_| None).collect();
    let waiting = Mutex::new(files.iter().zip(&mut facts));
    std::thread::scope(|scope| {
        for _ in 0..READERS.min(files.len()) {
            scope.spawn(|| {
                while let Some((file, slot)) =
                    waiting.lock().ok().and_then(|mut waiting| waiting.next())
                {
                    *slot = Some(
                        Footer::read(&lake.join(&file.path), file.size)
                            .map(|footer| summarize(&footer)),
                    );
                }
            });
        }
    });
    facts.into_iter().flatten().collect()
}

impl FileFacts {
    pub(crate) fn new(footer: &Footer) -> Self {
        let (geo, geometry) = (footer.json("geo"), footer.geometry_columns().into_iter().next());
        let entry = geometry.as_ref().map_or(&Value::Null, |column| &geo["columns"][&column.name]);
        let leaves = footer.parquet().file_metadata().schema_descr().columns();
        let leaf = |path: &[String]| leaves.iter().position(|leaf| leaf.path().parts() == path);
        let covering = geometry.as_ref().and_then(|column| {
            let [xmin, ymin, xmax, ymax] =
                column.covering.as_ref()?.each_ref().map(|path| leaf(path));
            Some([xmin?, ymin?, xmax?, ymax?])
        });
        let main = geometry.as_ref().and_then(|column| leaf(std::slice::from_ref(&column.name)));
        let covering = covering.filter(|sides| {
            let is_filled = |group: &RowGroupMetaData| {
                let nulls = |leaf: usize| group.column(leaf).statistics()?.null_count_opt();
                nulls(sides[0]) == Some(0)
                    || main.and_then(nulls).is_some_and(|own| Some(own) == nulls(sides[0]))
            };
            !footer.is_described_by_table() || footer.parquet().row_groups().iter().all(is_filled)
        });
        // GeoArrow's x and y columns have ordinary statistics.
        let axis = |name: &str| {
            let under_geometry =
                |parts: &[String]| Some(&parts[0]) == geometry.as_ref().map(|column| &column.name);
            leaves
                .iter()
                .position(|leaf| leaf.name() == name && under_geometry(leaf.path().parts()))
        };
        let sides = covering.or_else(|| Some([axis("x")?, axis("y")?, axis("x")?, axis("y")?]));
        let group = |group: &RowGroupMetaData| GroupFacts {
            rows: group.num_rows() as u64,
            extent: sides
                .and_then(|sides| by_covering(group, sides))
                .or_else(|| by_native(group, main?))
                .unwrap_or(Extent::Unknown),
        };
        Self {
            schema: footer.schema().clone(),
            version: geo["version"].as_str().map(str::to_owned),
            declared_bbox: serde_json::from_value(entry["bbox"].clone()).ok(),
            declares_types: entry["geometry_types"]
                .as_array()
                .is_none_or(|types| !types.is_empty()),
            native_type: main.is_some_and(|main| {
                matches!(
                    leaves[main].logical_type_ref(),
                    Some(LogicalType::Geometry(_) | LogicalType::Geography(_))
                )
            }),
            covering_exists: covering.is_some(),
            double_covering: covering.is_some_and(|sides| {
                leaves[sides[0]].physical_type() == parquet::basic::Type::DOUBLE
            }),
            groups: footer
                .parquet()
                .row_groups()
                .iter()
                .filter(|group| group.num_rows() > 0)
                .map(group)
                .collect(),
            geometry,
        }
    }

    pub(crate) fn rows(&self) -> u64 {
        self.groups.iter().map(|group| group.rows).sum()
    }

    /// The box round its rows by their statistics, as far as they tell.
    pub(crate) fn measured_bounds(&self) -> Option<Bounds> {
        let known = self.groups.iter().filter_map(|group| match group.extent {
            Extent::Known { bounds, .. } => Some(bounds),
            _ => None,
        });
        known.reduce(Bounds::union)
    }

    pub(crate) fn declared_bounds(&self) -> Option<Bounds> {
        Some(<[f64; 4]>::try_from(self.declared_bbox.as_deref()?).ok()?.into())
    }

    pub(crate) fn has_statistics(&self) -> bool {
        self.groups.iter().all(|group| !matches!(group.extent, Extent::Unknown))
    }

    pub(crate) fn has_wrapped_box(&self) -> bool {
        self.groups.iter().any(|group| matches!(group.extent, Extent::Known { wraps: true, .. }))
    }
}

fn by_covering(group: &RowGroupMetaData, sides: [usize; 4]) -> Option<Extent> {
    if group.column(sides[0]).statistics()?.null_count_opt()
        == Some(group.column(sides[0]).num_values() as u64)
    {
        return Some(Extent::Empty);
    }
    let [xmin, ymin, xmax, ymax] = sides.map(|side| match group.column(side).statistics()? {
        Statistics::Float(values) => {
            Some((f64::from(*values.min_opt()?), f64::from(*values.max_opt()?)))
        }
        Statistics::Double(values) => Some((*values.min_opt()?, *values.max_opt()?)),
        _ => None,
    });
    let (xmin, ymin, xmax, ymax) = (xmin?, ymin?, xmax?, ymax?);
    let bounds = [xmin.0, ymin.0, xmax.1, ymax.1];
    bounds.iter().all(|side| !side.is_nan()).then_some(Extent::Known {
        bounds: bounds.into(),
        corners: [xmin.0, ymin.0, xmin.1, ymin.1].into(),
        wraps: xmin.1 > xmax.1 || xmin.0 > xmax.0,
    })
}

fn by_native(group: &RowGroupMetaData, column: usize) -> Option<Extent> {
    let stated = group.column(column).geo_statistics()?.bounding_box()?;
    // These statistics may wrap the antimeridian, and are right to.
    let (west, east) = if stated.get_xmin() > stated.get_xmax() {
        (-180.0, 180.0)
    } else {
        (stated.get_xmin(), stated.get_xmax())
    };
    let bounds = [west, stated.get_ymin(), east, stated.get_ymax()].into();
    Some(Extent::Known { bounds, corners: bounds, wraps: false })
}
