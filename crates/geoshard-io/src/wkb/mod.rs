//! Well-known binary, in its ISO and PostGIS forms. Z and M are kept, and nothing is judged.

mod bounds;
pub(crate) mod from_geoarrow;
pub(crate) mod from_geojson;
pub(crate) mod from_text;
mod to_geojson;
pub(crate) mod writing;

pub use bounds::Bounds;
use geo_types::{Coord, Geometry as Shape, LineString, MultiPoint, Point, Polygon};
use geoshard_core::limits::MAX_DEPTH;

/// The names of the types, by their code less one.
const TYPES: [&str; 7] = [
    "Point",
    "LineString",
    "Polygon",
    "MultiPoint",
    "MultiLineString",
    "MultiPolygon",
    "GeometryCollection",
];

/// One parsed geometry, which borrows its coordinates.
#[derive(Debug, Clone)]
pub struct Wkb<'a> {
    kind: GeometryType,
    body: Body<'a>,
}

/// A type of geometry with its dimensions. It displays as GeoParquet spells it, such as `Point Z`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct GeometryType {
    code: u8,
    z: bool,
    m: bool,
}

#[derive(Debug, Clone)]
enum Body<'a> {
    Path(Path<'a>),
    Rings(Vec<Path<'a>>),
    Members(Vec<Wkb<'a>>),
}

/// The coordinates of a point, line or ring.
#[derive(Debug, Clone, Copy)]
struct Path<'a> {
    ordinates: &'a [[u8; 8]],
    dimensions: usize,
    big_endian: bool,
}

impl GeometryType {
    /// Whether its coordinates have a measure.
    pub fn has_m(self) -> bool {
        self.m
    }

    /// WKB's code, from 1 for a point to 7 for a collection.
    pub(crate) fn code(self) -> u8 {
        self.code
    }

    pub(crate) fn with_code(self, code: u8) -> Self {
        Self { code, ..self }
    }

    /// Whether it is a Point or a MultiPoint.
    pub(crate) fn is_points(self) -> bool {
        matches!(self.code, 1 | 4)
    }

    fn name(self) -> &'static str {
        TYPES[usize::from(self.code) - 1]
    }

    pub(crate) fn dimensions(self) -> usize {
        2 + usize::from(self.z) + usize::from(self.m)
    }

    /// Starts a geometry of this type, in little-endian ISO form.
    fn write_header(self, out: &mut Vec<u8>) {
        out.push(1);
        out.extend(
            (u32::from(self.code) + 1000 * u32::from(self.z) + 2000 * u32::from(self.m))
                .to_le_bytes(),
        );
    }
}

impl std::fmt::Display for GeometryType {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{}{}",
            self.name(),
            ["", " Z", " M", " ZM"][usize::from(self.z) + 2 * usize::from(self.m)]
        )
    }
}

impl<'a> Wkb<'a> {
    /// `None` if the bytes are not one of the seven OGC types, or are cut short.
    #[inline(always)]
    pub fn parse(mut bytes: &'a [u8]) -> Option<Self> {
        // The commonest geometry by far: a little-endian point in two dimensions.
        if let Some(ordinates) =
            bytes.strip_prefix(&[1, 1, 0, 0, 0]).filter(|rest| rest.len() == 16)
        {
            let path =
                Path { ordinates: ordinates.as_chunks().0, dimensions: 2, big_endian: false };
            return Some(Self {
                kind: GeometryType { code: 1, z: false, m: false },
                body: Body::Path(path),
            });
        }
        Self::read(&mut bytes, 0)
    }

    #[inline]
    fn read(bytes: &mut &'a [u8], depth: usize) -> Option<Self> {
        let big_endian = *bytes.split_off_first().filter(|order| **order <= 1)? == 0;
        let number = |bytes: &mut &[u8]| {
            let word = *bytes.split_off(..4)?.first_chunk()?;
            Some(if big_endian { u32::from_be_bytes(word) } else { u32::from_le_bytes(word) })
        };
        // PostGIS marks Z, M and an SRID in the top three bits. ISO adds 1000 for Z and 2000 for M.
        let word = number(bytes)?;
        let (code, thousands) = ((word & 0x1fff_ffff) % 1000, (word & 0x1fff_ffff) / 1000);
        if !(1..=7).contains(&code) || thousands > 3 || depth > MAX_DEPTH {
            return None;
        }
        if word >> 29 & 1 == 1 {
            number(bytes)?;
        }
        let kind = GeometryType {
            code: code as u8,
            z: (thousands | word >> 31) & 1 == 1,
            m: (thousands >> 1 | word >> 30) & 1 == 1,
        };
        let path = |bytes: &mut &'a [u8], count: u32| {
            let ordinates = bytes
                .split_off(..(count as usize).checked_mul(8 * kind.dimensions())?)?
                .as_chunks()
                .0;
            Some(Path { ordinates, dimensions: kind.dimensions(), big_endian })
        };
        let counted_path =
            |bytes: &mut &'a [u8]| number(bytes).and_then(|count| path(bytes, count));
        let body = match code {
            1 => Body::Path(path(bytes, 1)?),
            2 => Body::Path(counted_path(bytes)?),
            3 => Body::Rings(
                (0..number(bytes)?).map(|_| counted_path(bytes)).collect::<Option<_>>()?,
            ),
            _ => Body::Members(Self::read_members(bytes, number, kind, depth)?),
        };
        Some(Self { kind, body })
    }

    #[inline(never)]
    fn read_members(
        bytes: &mut &'a [u8],
        number: impl Fn(&mut &[u8]) -> Option<u32>,
        parent: GeometryType,
        depth: usize,
    ) -> Option<Vec<Self>> {
        let fits = |member: &Self| parent.code == 7 || member.kind.code + 3 == parent.code;
        (0..number(bytes)?).map(|_| Self::read(bytes, depth + 1).filter(fits)).collect()
    }

    /// Its type and dimensions.
    pub fn geometry_type(&self) -> GeometryType {
        self.kind
    }

    /// Its shape in two dimensions. An empty point becomes an empty MultiPoint.
    pub fn to_shape(&self) -> Shape {
        let members = || self.members().unwrap_or_default().iter();
        match self.kind.code {
            1 => self.point().map_or(Shape::MultiPoint(MultiPoint(Vec::new())), Shape::Point),
            2 => Shape::LineString(self.line()),
            3 => Shape::Polygon(self.polygon()),
            4 => Shape::MultiPoint(members().filter_map(Self::point).collect()),
            5 => Shape::MultiLineString(members().map(Self::line).collect()),
            6 => Shape::MultiPolygon(members().map(Self::polygon).collect()),
            _ => Shape::GeometryCollection(members().map(Self::to_shape).collect()),
        }
    }

    /// Whether its shape hides nothing that GeoJSON's rules forbid, such as a ring that is not closed.
    pub(crate) fn is_regular(&self) -> bool {
        let count = |path: &Path<'_>| path.ordinates.len() / path.dimensions;
        let is_ring = |ring: &Path<'_>| {
            count(ring) >= 4 && ring.ordinates.ends_with(&ring.ordinates[..ring.dimensions])
        };
        match &self.body {
            Body::Path(path) => self.kind.code == 1 || count(path) >= 2,
            Body::Rings(rings) => rings.iter().all(is_ring),
            Body::Members(members) => self.kind.code != 7 && members.iter().all(Self::is_regular),
        }
    }

    /// It is `None` for a single point, line or polygon.
    pub(crate) fn members(&self) -> Option<&[Self]> {
        if let Body::Members(members) = &self.body { Some(members) } else { None }
    }

    /// All the numbers of each path of a point, line or polygon. Those that it lacks are zero.
    pub(crate) fn vertices(&self) -> Vec<Vec<[f64; 4]>> {
        let of_path = |path: &Path<'_>| {
            let vertex = |at: &[[u8; 8]]| {
                std::array::from_fn(|axis| at.get(axis).map_or(0.0, |&number| path.decode(number)))
            };
            path.ordinates.chunks(path.dimensions).map(vertex).collect()
        };
        self.paths().iter().map(of_path).collect()
    }

    /// The numbers of each ring of a polygon or a multipolygon, as they are stored.
    pub fn rings(&self) -> Vec<&'a [u8]> {
        let parts = self.members().filter(|_| self.kind.code == 6);
        let polygons = parts.unwrap_or(std::slice::from_ref(self)).iter();
        let rings = polygons.filter(|one| one.kind.code == 3).flat_map(Self::paths);
        rings.map(|ring| ring.ordinates.as_flattened()).collect()
    }

    /// The paths of a point, line or polygon.
    fn paths(&self) -> &[Path<'a>] {
        match &self.body {
            Body::Path(path) => std::slice::from_ref(path),
            Body::Rings(rings) => rings,
            Body::Members(_) => &[],
        }
    }

    /// An empty point is written as NaN, NaN.
    fn point(&self) -> Option<Point> {
        self.paths()
            .first()?
            .coords()
            .next()
            .filter(|coord| !(coord.x.is_nan() && coord.y.is_nan()))
            .map(Point)
    }

    fn line(&self) -> LineString {
        self.paths().iter().flat_map(|path| path.coords()).collect()
    }

    fn polygon(&self) -> Polygon {
        let mut rings = self.paths().iter().map(|ring| ring.coords().collect::<LineString>());
        Polygon::new(rings.next().unwrap_or(LineString(Vec::new())), rings.collect())
    }
}

impl<'a> Path<'a> {
    #[inline]
    fn decode(self, ordinate: [u8; 8]) -> f64 {
        if self.big_endian { f64::from_be_bytes(ordinate) } else { f64::from_le_bytes(ordinate) }
    }

    #[inline]
    fn coords(self) -> impl Iterator<Item = Coord> + Clone + 'a {
        self.ordinates
            .chunks(self.dimensions)
            .map(move |at| Coord { x: self.decode(at[0]), y: self.decode(at[1]) })
    }
}

#[cfg(test)]
mod tests;
