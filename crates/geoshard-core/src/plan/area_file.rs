//! Areas inside a plan file. The plan holds their boundaries, so that it routes the same for ever.

use base64::prelude::{BASE64_STANDARD, Engine};
use geo_types::{Coord, LineString, MultiPolygon, Polygon};
use serde::{Deserialize, Serialize};

use super::PlanError;
use crate::geometry::parts::rings;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct AreaFile {
    name: String,
    /// Each ring is base64 of its longitudes and latitudes in turn, as little-endian doubles.
    polygons: Vec<Vec<String>>,
}

impl AreaFile {
    pub(super) fn new((name, shape): (&str, &MultiPolygon)) -> Self {
        let encode = |ring: &[Coord]| {
            BASE64_STANDARD.encode(Vec::from_iter(
                ring.iter().flat_map(|coord| [coord.x, coord.y]).flat_map(f64::to_le_bytes),
            ))
        };
        Self {
            name: name.to_owned(),
            polygons: shape.iter().map(|polygon| rings(polygon).map(encode).collect()).collect(),
        }
    }

    pub(super) fn read(&self) -> Result<(String, MultiPolygon), PlanError> {
        let decode = |text: &String| {
            let bytes = BASE64_STANDARD.decode(text).ok().filter(|bytes| bytes.len() % 16 == 0)?;
            let pairs = bytes.as_chunks::<8>().0.as_chunks::<2>().0;
            Some(LineString::from_iter(pairs.iter().map(|pair| pair.map(f64::from_le_bytes))))
        };
        let polygon = |rings: &Vec<String>| {
            let (shell, holes) = rings.split_first()?;
            Some(Polygon::new(decode(shell)?, holes.iter().map(decode).collect::<Option<_>>()?))
        };
        let shape = self.polygons.iter().map(polygon).collect::<Option<_>>();
        let shape = shape
            .ok_or_else(|| PlanError::Malformed("an area's boundary is damaged".to_owned()))?;
        Ok((self.name.clone(), MultiPolygon(shape)))
    }
}
