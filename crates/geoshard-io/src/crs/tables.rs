//! The systems and datum shifts that `scripts/crs_table.py` takes from PROJ's database.

use geo_types::Coord;

/// A datum whose shifts are all this small needs no particular one.
const NEGLIGIBLE_METRES: f64 = 4.5;

#[derive(Clone, Copy)]
pub(super) struct System {
    /// An EPSG code, or `ESRI:` and a code.
    pub(super) code: &'static str,
    pub(super) datum: &'static str,
    pub(super) area: Area,
    /// A PROJ string with no plus signs, and no datum shift.
    pub(super) projection: &'static str,
}

pub(super) struct Shift {
    pub(super) area: Area,
    /// It is empty where only a grid file would do.
    pub(super) helmert: &'static str,
}

/// In degrees. A west that is east of the east crosses the antimeridian.
#[derive(Clone, Copy)]
pub(super) struct Area {
    pub(super) west: f64,
    pub(super) south: f64,
    pub(super) east: f64,
    pub(super) north: f64,
}

fn rows<const N: usize>(table: &'static str) -> impl Iterator<Item = [&'static str; N]> {
    table.lines().skip(1).map(|line| {
        let mut cells = line.split('\t');
        std::array::from_fn(|_| cells.next().unwrap_or_default())
    })
}

/// Those whose code and fingerprints are `wanted`.
pub(super) fn systems(wanted: impl Fn(&str, &str) -> bool) -> impl Iterator<Item = System> {
    let found = rows(include_str!("systems.tsv"))
        .filter(move |[code, _, _, prints, _]| wanted(code, prints));
    found.map(|[code, datum, area, _, projection]| System {
        code,
        datum,
        area: Area::parse(area),
        projection,
    })
}

pub(super) fn shifts(datum: &str) -> impl Iterator<Item = Shift> {
    let found = rows(include_str!("shifts.tsv")).filter(move |[own, _, _]| *own == datum);
    found.map(|[_, area, helmert]| Shift { area: Area::parse(area), helmert })
}

pub(super) fn is_like_wgs84(datum: &str) -> bool {
    let known = shifts(datum).filter(|shift| !shift.helmert.is_empty());
    known.map(|shift| shift.metres()).reduce(f64::max).is_some_and(|most| most <= NEGLIGIBLE_METRES)
}

/// The datums that go by a name, which is in lower case and has no punctuation.
pub(super) fn datums_named(name: &str) -> Vec<&'static str> {
    let found = rows(include_str!("datums.tsv"))
        .filter(|[_, names]| names.split(',').any(|own| own == name));
    found.map(|[datum, _]| datum).collect()
}

fn numbers<const N: usize>(text: &str) -> [f64; N] {
    let mut numbers = text.split(',').map(|number| number.parse().ok());
    std::array::from_fn(|_| numbers.next().flatten().unwrap_or(f64::INFINITY))
}

impl Shift {
    /// About how far it moves a point, at most.
    pub(super) fn metres(&self) -> f64 {
        let [x, y, z, rx, ry, rz, _] = numbers(self.helmert);
        x.hypot(y).hypot(z) + 31.0 * rx.hypot(ry).hypot(rz)
    }
}

impl Area {
    fn parse(text: &str) -> Self {
        let [west, south, east, north] = numbers(text);
        Self { west, south, east, north }
    }

    /// Itself, or its two sides of the antimeridian.
    pub(super) fn halves(self) -> Vec<Self> {
        match self.west <= self.east {
            true => vec![self],
            false => vec![Self { east: 180.0, ..self }, Self { west: -180.0, ..self }],
        }
    }

    pub(super) fn meets(self, other: Self) -> bool {
        let overlap = |a: &Self| other.halves().iter().any(|b| a.west < b.east && b.west < a.east);
        self.south < other.north && other.south < self.north && self.halves().iter().any(overlap)
    }

    pub(super) fn covers(self, other: Self) -> bool {
        let is_within =
            (other.west - self.west).rem_euclid(360.0) + other.width() <= self.width() + 1e-9;
        self.south <= other.south
            && other.north <= self.north
            && (is_within || self.width() >= 360.0)
    }

    pub(super) fn width(self) -> f64 {
        self.east - self.west + if self.west > self.east { 360.0 } else { 0.0 }
    }

    pub(super) fn middle(self) -> Coord {
        Coord { x: self.west + self.width() / 2.0, y: self.south.midpoint(self.north) }
    }

    pub(super) fn holds(self, at: Coord, margin: f64) -> bool {
        (self.south - margin..=self.north + margin).contains(&at.y)
            && (at.x - self.west + margin).rem_euclid(360.0) <= self.width() + 2.0 * margin
    }
}
