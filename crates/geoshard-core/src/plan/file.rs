//! The plan file. `docs/formats.md` describes it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::area_file::AreaFile;
use super::field_file::FieldsFile;
use super::{
    Assignment, Hashed, Keyless, Pin, Plan, PlanError, PlanId, PlanOptions, Range, Ranges,
    Refinement,
};
use crate::Areas;
use crate::hash::sha256_prefix;
use crate::limits::{MAX_PLAN_BYTES, MAX_SALTS};

const FORMAT: &str = "geoshard-plan";
const VERSION: u64 = 1;

/// The id is the digest of this, serialised compactly without it. So a new field must be left out
/// when it has its default, and the order of fields must stay.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct PlanFile {
    format: String,
    version: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    partitions: u32,
    anchor: String,
    grid: String,
    resolution: u8,
    ordering: String,
    assign: AssignFile,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "by", rename_all = "snake_case", deny_unknown_fields)]
enum AssignFile {
    Hash {
        hash: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        refined: Vec<RefinedFile>,
    },
    Range {
        finest_resolution: u8,
        ranges: Vec<RangeFile>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pinned: Vec<PinFile>,
    },
    Area {
        hash: String,
        field: String,
        snap_km: f64,
        areas: Vec<AreaFile>,
    },
    Fields(FieldsFile),
    RoundRobin {},
    Random {},
    Sticky {
        batch_bytes: std::num::NonZeroU32,
    },
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct RefinedFile {
    cell: String,
    resolution: u8,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    salts: BTreeMap<String, u32>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct RangeFile {
    from: String,
    partition: u32,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct PinFile {
    cell: String,
    partitions: Vec<u32>,
}

/// What is read before the version is known to be ours.
#[derive(Deserialize)]
struct Heading {
    format: String,
    version: u64,
}

impl Plan {
    /// The plan as the text of a plan file.
    pub fn to_json(&self) -> String {
        let file = PlanFile { id: Some(self.id.to_string()), ..self.to_file() };
        let pretty = serde_json::to_string_pretty(&file).expect("a plan has only plain fields");
        // An entry of a list reads best on one line. Those are the lines four or more levels in.
        let mut text = String::new();
        for line in pretty.lines() {
            let inside_entry = line.starts_with("        ") || line.starts_with("      }");
            text.extend(if inside_entry { [" ", line.trim_start()] } else { ["\n", line] });
        }
        text.split_off(1) + "\n"
    }

    /// Reads and checks the text of a plan file.
    ///
    /// # Errors
    /// If it is not a plan, has an unknown version, breaks a rule of plans, or does not match its id.
    pub fn from_json(text: &str) -> Result<Self, PlanError> {
        let malformed = |error: serde_json::Error| PlanError::Malformed(error.to_string());
        require(text.len() <= MAX_PLAN_BYTES, "it is over the limit of 1 GiB")?;
        let heading: Heading = serde_json::from_str(text).map_err(malformed)?;
        require(heading.format == FORMAT, "its \"format\" is not \"geoshard-plan\"")?;
        if heading.version != VERSION {
            return Err(PlanError::Version(heading.version));
        }
        let file: PlanFile = serde_json::from_str(text).map_err(malformed)?;
        let plan = Self::from_file(&file).map_err(|error| match error {
            PlanError::Option(reason) => PlanError::Malformed(reason),
            other => other,
        })?;
        require(
            file.id.is_none_or(|id| id == plan.id.as_str()),
            "it does not match its \"id\"; if you edited it on purpose, remove that line",
        )?;
        Ok(plan)
    }

    pub(super) fn identified(mut self) -> Self {
        let canonical = serde_json::to_vec(&self.to_file()).expect("a plan has only plain fields");
        let digits = format!("{:016x}", sha256_prefix(&canonical));
        self.id = PlanId(std::array::from_fn(|index| digits.as_bytes()[index]));
        self
    }

    fn to_file(&self) -> PlanFile {
        let assign = match &self.assignment {
            Assignment::Fields(fields) => AssignFile::Fields(FieldsFile::new(fields)),
            Assignment::Keyless(Keyless::RoundRobin) => AssignFile::RoundRobin {},
            Assignment::Keyless(Keyless::Random) => AssignFile::Random {},
            Assignment::Keyless(Keyless::Sticky(batch_bytes)) => {
                AssignFile::Sticky { batch_bytes: *batch_bytes }
            }
            Assignment::Area(hash, areas) => AssignFile::Area {
                hash: hash.to_string(),
                field: areas.field().to_owned(),
                snap_km: areas.snap_km(),
                areas: areas.features().map(AreaFile::new).collect(),
            },
            Assignment::Hash(hashed) => AssignFile::Hash {
                hash: hashed.hash.to_string(),
                refined: Vec::from_iter(hashed.refined.iter().map(|(cell, refinement)| {
                    RefinedFile {
                        cell: cell.to_string(),
                        resolution: refinement.resolution,
                        salts: refinement
                            .salts
                            .iter()
                            .map(|(cell, &salts)| (cell.to_string(), salts))
                            .collect(),
                    }
                })),
            },
            Assignment::Range(Ranges { finest, ranges, pins }) => AssignFile::Range {
                finest_resolution: *finest,
                ranges: Vec::from_iter(ranges.iter().map(|range| RangeFile {
                    from: range.from.to_string(),
                    partition: range.partition,
                })),
                pinned: Vec::from_iter(pins.iter().map(|pin| PinFile {
                    cell: pin.cell.to_string(),
                    partitions: pin.partitions.clone(),
                })),
            },
        };
        PlanFile {
            format: FORMAT.to_owned(),
            version: VERSION,
            id: None,
            partitions: self.partitions(),
            anchor: self.anchor.to_string(),
            grid: self.grid.to_string(),
            resolution: self.resolution,
            ordering: self.ordering().to_owned(),
            assign,
        }
    }

    fn from_file(file: &PlanFile) -> Result<Self, PlanError> {
        let base = Self::new(PlanOptions {
            anchor: Some(file.anchor.parse()?),
            grid: Some(file.grid.parse()?),
            resolution: Some(file.resolution),
            partitions: Some(file.partitions),
            hash: None,
        })?;
        let assignment = match &file.assign {
            AssignFile::Fields(fields) => {
                fields
                    .read(PlanOptions { resolution: None, ..base.options(file.partitions) })?
                    .assignment
            }
            AssignFile::RoundRobin {} => Assignment::Keyless(Keyless::RoundRobin),
            AssignFile::Random {} => Assignment::Keyless(Keyless::Random),
            AssignFile::Sticky { batch_bytes } => {
                Assignment::Keyless(Keyless::Sticky(*batch_bytes))
            }
            AssignFile::Area { hash, field, snap_km, areas } => {
                let shapes = areas.iter().map(AreaFile::read).collect::<Result<_, _>>()?;
                Assignment::Area(hash.parse()?, Areas::new(field, shapes, *snap_km)?.into())
            }
            AssignFile::Hash { hash, refined } => Assignment::Hash(Hashed {
                hash: hash.parse()?,
                refined: base.read_refined(refined)?,
            }),
            AssignFile::Range { finest_resolution, ranges, pinned } => {
                Assignment::Range(base.read_ranges(*finest_resolution, ranges, pinned)?)
            }
        };
        let plan = base.with_assignment(base.resolution, assignment);
        require(
            file.ordering == plan.ordering(),
            &format!("its \"ordering\" is not {:?}", plan.ordering()),
        )?;
        Ok(plan)
    }

    fn ordering(&self) -> &'static str {
        if matches!(self.assignment, Assignment::Keyless(_)) { "none" } else { "key" }
    }

    fn read_refined(
        &self,
        entries: &[RefinedFile],
    ) -> Result<BTreeMap<crate::Cell, Refinement>, PlanError> {
        let mut refined = BTreeMap::new();
        for RefinedFile { cell, resolution, salts } in entries {
            let cell = self.grid.parse_cell(cell)?;
            self.grid.check(*resolution)?;
            require(
                cell.resolution() == self.resolution,
                "a refined cell is not at the plan's resolution",
            )?;
            require(*resolution >= self.resolution, "a cell is refined to a coarser resolution")?;
            let mut refinement = Refinement { resolution: *resolution, salts: BTreeMap::new() };
            for (salted, &count) in salts {
                let salted = self.grid.parse_cell(salted)?;
                require(
                    salted.resolution() == *resolution,
                    "a salted cell is not at the refined resolution",
                )?;
                require((2..=MAX_SALTS).contains(&count), "a number of salts is out of range")?;
                refinement.salts.insert(salted, count);
            }
            require(refined.insert(cell, refinement).is_none(), "a cell is refined twice")?;
        }
        Ok(refined)
    }

    fn read_ranges(
        &self,
        finest: u8,
        ranges: &[RangeFile],
        pins: &[PinFile],
    ) -> Result<Ranges, PlanError> {
        self.grid.check(finest)?;
        require(finest >= self.resolution, "\"finest_resolution\" is coarser than \"resolution\"")?;
        let mut read = Ranges { finest, ranges: Vec::new(), pins: Vec::new() };
        for RangeFile { from, partition } in ranges {
            let from = self.grid.parse_cell(from)?;
            require(from.resolution() <= finest, "a range starts at a cell finer than the finest")?;
            require(*partition < self.partitions(), "a range's partition is out of range")?;
            let in_order = read.ranges.last().is_none_or(|last| last.from.path() < from.path());
            require(in_order, "the ranges are not in the grid's cell order")?;
            read.ranges.push(Range { from, partition: *partition });
        }
        let from_start = read.ranges.first().is_some_and(|first| first.from.path() == 0);
        require(from_start, "the ranges do not start at the grid's first cell")?;
        for PinFile { cell, partitions } in pins {
            let cell = self.grid.parse_cell(cell)?;
            require(cell.resolution() == finest, "a pinned cell is not at the finest resolution")?;
            require(
                (1..=MAX_SALTS as usize).contains(&partitions.len()),
                "a number of salts is out of range",
            )?;
            let known = partitions.iter().all(|&partition| partition < self.partitions());
            require(known, "a pinned cell's partition is out of range")?;
            let in_order = read.pins.last().is_none_or(|last| last.cell < cell);
            require(in_order, "the pinned cells are not in the grid's cell order")?;
            read.pins.push(Pin { cell, partitions: partitions.clone() });
        }
        Ok(read)
    }
}

fn require(holds: bool, otherwise: &str) -> Result<(), PlanError> {
    if holds { Ok(()) } else { Err(PlanError::Malformed(otherwise.to_owned())) }
}
