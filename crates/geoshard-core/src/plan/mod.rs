//! Plans: the stored rule that gives every record its key and partition.

mod area_file;
mod bounds;
mod field_file;
mod field_key;
mod fields;
mod file;
mod hashed;
mod keyless;
mod range_index;
mod ranges;
mod route;

use std::fmt;
use std::num::NonZeroU32;
use std::sync::Arc;

pub use field_key::{FieldKey, Spread};
use fields::Fields;
pub(crate) use fields::{FieldRange, FieldRule};
pub(crate) use hashed::{Hashed, Refinement};
pub use keyless::{Keyless, KeylessPartitioner};
use range_index::RangeIndex;
pub(crate) use ranges::{Pin, Range, Ranges};
pub(crate) use route::CellKey;
pub use route::{Key, Route};

use crate::limits::MAX_PARTITIONS;
use crate::names::named_choices;
use crate::{
    Anchor, Areas, Grid, GridError, KeyHash, LonLat, NO_AREA, Record, Rejection, RejectionKind,
    UnknownName,
};

/// Routes every record to a key and a partition. One key always has one partition.
///
/// The default is the usual Python recipe: H3 at resolution 6, SHA-256 and 12 partitions.
/// [`Sample::learn`](crate::Sample::learn) makes one that is balanced and keeps neighbours together.
#[derive(Debug, Clone, PartialEq)]
pub struct Plan {
    id: PlanId,
    anchor: Anchor,
    grid: Grid,
    resolution: u8,
    partitions: NonZeroU32,
    assignment: Assignment,
    range_index: RangeIndex,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Assignment {
    Hash(Hashed),
    Range(Ranges),
    Area(KeyHash, Arc<Areas>),
    Fields(Fields),
    Keyless(Keyless),
}

/// How a plan gives out partitions.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[non_exhaustive]
pub enum Strategy {
    /// [`Keyless::RoundRobin`].
    RoundRobin,
    /// [`Keyless::Random`].
    Random,
    /// [`Keyless::Sticky`].
    Sticky,
    /// By a hash of the cell, the area or some fields.
    #[default]
    Hash,
    /// By ranges of cells, or of some fields.
    Range,
}

named_choices!(Strategy { RoundRobin => "round-robin", Random => "random", Sticky => "sticky", Hash => "hash", Range => "range" });

/// A digest of a plan's rule, shown as 16 hexadecimal digits. Equal ids mean equal routes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct PlanId([u8; 16]);

impl serde::Serialize for PlanId {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

/// The choices of a plan. `None` takes the default.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[non_exhaustive]
pub struct PlanOptions {
    /// Which point stands for a geometry.
    pub anchor: Option<Anchor>,
    /// The grid of the keys.
    pub grid: Option<Grid>,
    /// The resolution of the keys, where load does not make them finer.
    pub resolution: Option<u8>,
    /// The number of partitions. The default is 12.
    pub partitions: Option<u32>,
    /// How a key becomes a partition, in a plan that hashes.
    pub hash: Option<KeyHash>,
}

/// Why a plan cannot be made or read.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum PlanError {
    /// An option is out of range, or does not go with another.
    #[error("{0}")]
    Option(String),
    /// The text is not a whole and consistent plan.
    #[error("not a valid plan: {0}")]
    Malformed(String),
    /// The plan was written by a later release.
    #[error("the plan has format version {0}, which this release cannot read: upgrade geoshard")]
    Version(u64),
    /// There is no record to learn from.
    #[error("there is no usable record to learn a plan from")]
    EmptySample,
}

impl PlanOptions {
    /// Takes the anchor, grid, resolution and partitions that are not chosen here from `plan`.
    #[must_use]
    pub fn or_those_of(self, plan: &Plan) -> Self {
        let grid = self.grid.unwrap_or(plan.grid);
        Self {
            anchor: self.anchor.or(Some(plan.anchor)),
            grid: Some(grid),
            resolution: self
                .resolution
                .or((grid == plan.grid && plan.has_cells()).then_some(plan.resolution)),
            partitions: self.partitions.or(Some(plan.partitions())),
            hash: self.hash,
        }
    }
}

impl From<GridError> for PlanError {
    fn from(error: GridError) -> Self {
        Self::Option(error.to_string())
    }
}

impl From<UnknownName> for PlanError {
    fn from(error: UnknownName) -> Self {
        Self::Option(error.to_string())
    }
}

impl Plan {
    /// A plan that hashes each record's cell.
    ///
    /// # Errors
    /// If the resolution or the number of partitions is out of range.
    pub fn new(options: PlanOptions) -> Result<Self, PlanError> {
        let grid = options.grid.unwrap_or_default();
        let resolution = options.resolution.unwrap_or(grid.default_resolution());
        grid.check(resolution)?;
        let count = options.partitions.unwrap_or(12);
        let partitions =
            NonZeroU32::new(count).filter(|_| count <= MAX_PARTITIONS).ok_or_else(|| {
                PlanError::Option(format!(
                    "a plan has 1 to {MAX_PARTITIONS} partitions, not {count}"
                ))
            })?;
        let assignment = Assignment::Hash(Hashed::plain(options.hash.unwrap_or_default()));
        let anchor = options.anchor.unwrap_or_default();
        let (id, range_index) = (PlanId([0; 16]), RangeIndex::default());
        Ok(Self { id, anchor, grid, resolution, partitions, assignment, range_index }.identified())
    }

    /// A plan that hashes the name of each record's area, or [`NO_AREA`].
    ///
    /// # Errors
    /// If the number of partitions is out of range, or `options` has a resolution.
    pub fn by_area(options: PlanOptions, areas: Arc<Areas>) -> Result<Self, PlanError> {
        let base = Self::without_cells(options)?;
        Ok(base.with_assignment(
            base.resolution,
            Assignment::Area(options.hash.unwrap_or_default(), areas),
        ))
    }

    /// A plan with no key, which keeps no order.
    ///
    /// # Errors
    /// If the number of partitions is out of range, or `options` has a resolution or a hash.
    pub fn keyless(options: PlanOptions, rule: Keyless) -> Result<Self, PlanError> {
        if options.hash.is_some() {
            return Err(PlanError::Option("a hash has no effect where there is no key".to_owned()));
        }
        let base = Self::without_cells(options)?;
        Ok(base.with_assignment(base.resolution, Assignment::Keyless(rule)))
    }

    fn without_cells(options: PlanOptions) -> Result<Self, PlanError> {
        match options.resolution {
            Some(_) => Err(PlanError::Option(
                "a resolution has no effect on keys that are not cells".to_owned(),
            )),
            None => Self::new(options),
        }
    }

    /// How it gives out partitions.
    pub fn strategy(&self) -> Strategy {
        match &self.assignment {
            Assignment::Keyless(Keyless::RoundRobin) => Strategy::RoundRobin,
            Assignment::Keyless(Keyless::Random) => Strategy::Random,
            Assignment::Keyless(Keyless::Sticky(_)) => Strategy::Sticky,
            _ if self.hash().is_some() => Strategy::Hash,
            _ => Strategy::Range,
        }
    }

    /// What an envelope calls its kind of key: a grid, `area`, `field`, or a strategy that has none.
    pub fn scheme(&self) -> &'static str {
        match &self.assignment {
            Assignment::Hash(_) | Assignment::Range(_) => self.grid.name(),
            Assignment::Area(..) => "area",
            Assignment::Fields(_) => "field",
            Assignment::Keyless(_) => self.strategy().name(),
        }
    }

    /// Whether its keys are cells.
    pub fn has_cells(&self) -> bool {
        matches!(self.assignment, Assignment::Hash(_) | Assignment::Range(_))
    }

    /// What it is keyed by, in a few words.
    pub fn describe_key(&self) -> String {
        match &self.assignment {
            Assignment::Hash(_) => format!("{} {}", self.grid, self.resolution),
            Assignment::Range(own) if own.ranges.len() == 1 => format!("{} in 1 range", self.grid),
            Assignment::Range(own) => format!("{} in {} ranges", self.grid, own.ranges.len()),
            Assignment::Area(_, areas) => format!("the area's {}", areas.field()),
            Assignment::Keyless(_) => "nothing".to_owned(),
            Assignment::Fields(Fields { key, .. }) => {
                key.names.join(", ")
                    + &match key.spread {
                        Spread::None => String::new(),
                        Spread::Salt(salts) => format!(" with {salts} salts"),
                        Spread::Reverse => " reversed".to_owned(),
                        Spread::Hash => " hashed".to_owned(),
                    }
            }
        }
    }

    /// Its hash, if it assigns by one.
    pub fn hash(&self) -> Option<KeyHash> {
        match &self.assignment {
            Assignment::Hash(Hashed { hash, .. })
            | Assignment::Area(hash, _)
            | Assignment::Fields(Fields { rule: FieldRule::Hash(hash), .. }) => Some(*hash),
            _ => None,
        }
    }

    /// The areas, in a plan whose keys are areas.
    pub fn areas(&self) -> Option<&Arc<Areas>> {
        match &self.assignment {
            Assignment::Area(_, areas) => Some(areas),
            _ => None,
        }
    }

    /// Whether records with one key, or at one place, keep their order. In a salted cell they do not.
    pub fn keeps_order(&self) -> bool {
        match &self.assignment {
            Assignment::Hash(hashed) => hashed.refined.values().all(|hot| hot.salts.is_empty()),
            Assignment::Range(ranges) => ranges.pins.iter().all(|pin| pin.partitions.len() == 1),
            Assignment::Area(..) | Assignment::Fields(_) => true,
            Assignment::Keyless(_) => false,
        }
    }

    pub(crate) fn ranges(&self) -> Option<&Ranges> {
        match &self.assignment {
            Assignment::Range(ranges) => Some(ranges),
            _ => None,
        }
    }

    pub(crate) fn hashed(&self) -> Option<&Hashed> {
        match &self.assignment {
            Assignment::Hash(hashed) => Some(hashed),
            _ => None,
        }
    }

    pub(crate) fn with_assignment(&self, resolution: u8, assignment: Assignment) -> Self {
        let range_index = match &assignment {
            Assignment::Range(own) => RangeIndex::new(&own.ranges),
            _ => RangeIndex::default(),
        };
        Self { resolution, assignment, range_index, ..*self }.identified()
    }

    /// The record's key and partition. A plan with no key spreads records by their content, until a
    /// [`KeylessPartitioner`] gives each its turn.
    ///
    /// # Errors
    /// If the key is made from a field that the record lacks.
    #[inline]
    pub fn route(&self, record: &Record<'_>) -> Result<Route, Rejection> {
        let Some(fields) = self.fields() else {
            return Ok(
                self.route_place(record.geometry().anchor(self.anchor), || record.content_id())
            );
        };
        let values = fields.key.names.iter().map(|name| FieldKey::value(record, name));
        Ok(fields.route(self, values.collect::<Result<_, _>>()?))
    }

    /// As [`route`](Self::route), for an anchor that is already known.
    ///
    /// `content_id` is called only in a salted cell, or with no key. To agree with `route`, give
    /// [`Record::content_id`].
    ///
    /// # Errors
    /// If the key is made from fields.
    #[inline]
    pub fn route_anchor(
        &self,
        anchor: LonLat,
        content_id: impl FnOnce() -> u128,
    ) -> Result<Route, Rejection> {
        match self.fields() {
            Some(_) => Err(Rejection::new(
                RejectionKind::Field,
                format!("the plan is keyed by {}, and not by place", self.describe_key()),
            )),
            None => Ok(self.route_place(anchor, content_id)),
        }
    }

    /// A plan whose key is not the place goes by the content here.
    #[inline]
    pub(crate) fn route_place(&self, anchor: LonLat, content_id: impl FnOnce() -> u128) -> Route {
        match &self.assignment {
            Assignment::Hash(hashed) => hashed.route(self, anchor, content_id),
            Assignment::Range(ranges) => ranges.route(self, anchor, content_id),
            Assignment::Fields(_) | Assignment::Keyless(_) => {
                Route::keyless(salt(content_id(), self.partitions() as usize) as u32)
            }
            Assignment::Area(hash, areas) => {
                let name = areas
                    .locate(anchor)
                    .map_or_else(|| NO_AREA.into(), |area| areas.names()[area].clone());
                let key = Key::named(name);
                Route { partition: self.hash_partition(*hash, &key), key }
            }
        }
    }

    /// The digest of this plan's rule.
    pub fn id(&self) -> &PlanId {
        &self.id
    }

    /// Which point stands for a geometry.
    pub fn anchor(&self) -> Anchor {
        self.anchor
    }

    /// The grid of the keys.
    pub fn grid(&self) -> Grid {
        self.grid
    }

    /// The number of partitions.
    pub fn partitions(&self) -> u32 {
        self.partitions.get()
    }

    /// Checks that the plan has each choice that `options` makes.
    ///
    /// # Errors
    /// Names the first choice that differs.
    pub fn check_options(&self, options: PlanOptions) -> Result<(), PlanError> {
        fn same(
            name: &str,
            ours: impl ToString,
            wanted: Option<impl ToString>,
        ) -> Result<(), PlanError> {
            match (ours.to_string(), wanted.map(|wanted| wanted.to_string())) {
                (ours, Some(wanted)) if ours != wanted => {
                    Err(PlanError::Option(format!("the plan has {name} {ours}, not {wanted}")))
                }
                _ => Ok(()),
            }
        }
        let hash = self.hash().map_or_else(
            || format!("none (it assigns by {})", self.strategy()),
            |hash| hash.to_string(),
        );
        same("anchor", self.anchor, options.anchor)?;
        same("grid", self.grid, options.grid)?;
        same("resolution", self.resolution, options.resolution)?;
        same("partitions", self.partitions, options.partitions)?;
        same("hash", hash, options.hash)
    }

    /// The coarsest resolution of a key.
    pub fn resolution(&self) -> u8 {
        self.resolution
    }

    pub(crate) fn hash_partition(&self, hash: KeyHash, key: &Key) -> u32 {
        hash.partition(key.as_bytes(), self.partitions)
    }
}

impl Default for Plan {
    fn default() -> Self {
        Self::new(PlanOptions::default()).expect("the defaults are in range")
    }
}

impl PlanId {
    /// The 16 hexadecimal digits.
    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.0).unwrap_or_default()
    }
}

impl fmt::Display for PlanId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// The options of a plan that has one partition for each of so many ranges.
fn with_ranges(options: PlanOptions, ranges: usize) -> Result<PlanOptions, PlanError> {
    let fault = match options.partitions {
        _ if options.hash.is_some() => {
            "a hash has no effect on a plan that assigns by range".to_owned()
        }
        Some(wanted) if wanted as usize != ranges => {
            format!("these bounds make {ranges} partitions, not {wanted}")
        }
        _ => {
            return Ok(PlanOptions {
                partitions: Some(ranges.try_into().unwrap_or(u32::MAX)),
                ..options
            });
        }
    };
    Err(PlanError::Option(fault))
}

/// Which of a salted cell's keys a record takes.
fn salt(content_id: u128, salts: usize) -> usize {
    (content_id % salts as u128) as usize
}
