//! OpenStreetMap in one pass: tagged nodes, tagged ways, and multipolygon and boundary relations.

mod pbf;
mod rings;
mod store;
mod tags;

use std::collections::BTreeMap;
use std::io::{self, BufReader, Read};

use geo_types::{Coord, Geometry as Shape, LineString, MultiPolygon, Polygon};
use geoshard_core::Geometry;
use geoshard_core::limits::MAX_RECORD_BYTES;
use pbf::{Blob, Element, Spot, Tags};
use rings::{Flaw, Rings};
use store::Store;

use super::values::{Column, Value};
use super::{Format, Gathered, Opened, damage};
use crate::text::Counted;
use crate::wkb::writing::write_shape;
use crate::{Input, LateNotes};

/// As WKB, an area of more would be over the limit of a record.
const MOST_NODES: usize = MAX_RECORD_BYTES / 64;
const IDS_SHOWN: usize = 3;
const KINDS: [&str; 3] = ["node", "way", "relation"];

struct Osm {
    name: String,
    source: BufReader<Box<dyn Read + Send>>,
    block: Vec<u8>,
    store: Store,
    /// The kind and the id of the last element, as they sort.
    last: Option<(usize, u64)>,
    /// For each kind and reason, the count and the first few ids.
    left_out: BTreeMap<(usize, LeftOut), (u64, Vec<i64>)>,
    notes: LateNotes,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum LeftOut {
    CutOff,
    Flawed(Flaw),
    TooLarge,
    NoArea,
}

pub(super) fn open(input: &Input, read: &Counted, notes: &LateNotes) -> io::Result<Opened> {
    if input.options().crs.as_ref().is_some_and(|crs| !crs.is_wgs84()) {
        return Err(damage("OpenStreetMap is always in WGS 84, which conflicts with `crs=`"));
    }
    let file: Box<dyn Read + Send> =
        Box::new(read.of(input.open(None).map_err(io::Error::other)?)?);
    let (mut source, mut block) = (BufReader::new(file), Vec::new());
    let mut first = Some(Blob::Unknown);
    while first == Some(Blob::Unknown) {
        first = pbf::read_blob(&mut source, &mut block)?;
    }
    if first != Some(Blob::Header) {
        return Err(damage("it does not start as OpenStreetMap's PBF does"));
    }
    pbf::check_header(&block)?;
    let columns = [
        ("osm_type", Value::Null),
        ("osm_id", Value::Integer(0)),
        ("name", Value::Null),
        ("class", Value::Null),
        ("subclass", Value::Null),
        ("tags", Value::Map(&[])),
        ("", Value::Bytes(&[])),
    ];
    let store = Store::new(input.options().memory());
    let (name, notes) = (input.to_string(), notes.clone());
    Ok(Opened {
        format: Box::new(Osm {
            name,
            source,
            block,
            store,
            last: None,
            left_out: BTreeMap::new(),
            notes,
        }),
        columns: columns.map(|(name, value)| (name.to_owned(), Column::like(&value))).into(),
        is_final: true,
        declared: None,
    })
}

impl Format for Osm {
    fn read(&mut self, rows: &mut Gathered) -> io::Result<bool> {
        let mut block = std::mem::take(&mut self.block);
        match pbf::read_blob(&mut self.source, &mut block)? {
            Some(Blob::Data) => {
                pbf::read_block(&block, |id, element, tags| self.add(id, element, tags, rows))?
            }
            Some(Blob::Header) => pbf::check_header(&block)?,
            Some(Blob::Unknown) => {}
            None => {
                self.report();
                return Ok(false);
            }
        }
        self.block = block;
        Ok(true)
    }
}

impl Osm {
    fn add(
        &mut self,
        id: i64,
        element: Element<'_>,
        tags: &Tags<'_>,
        rows: &mut Gathered,
    ) -> io::Result<()> {
        let kind = match element {
            Element::Node(_) => 0,
            Element::Way(..) => 1,
            Element::Relation(_) => 2,
        };
        if self.last.replace((kind, store::order_of(id))) >= self.last {
            return Err(damage(format!(
                "{} {id} is out of order, or comes twice: run `osmium sort` on it",
                KINDS[kind]
            )));
        }
        let shape = match element {
            Element::Node(spot) => {
                self.store.add_node(id, spot).map(|()| Ok(Shape::Point(degrees(&spot).into())))?
            }
            Element::Way(nodes, own) => {
                let path = if own.is_some() { own } else { self.store.locate(nodes)? };
                path.as_ref().map(|path| self.store.add_way(id, path)).transpose()?;
                let tagged = path.filter(|_| !tags.is_empty());
                tagged.map_or(Err(LeftOut::CutOff), |path| of_way(path, tags::is_area(tags)))
            }
            Element::Relation(ways) => self.of_relation(ways, tags)?,
        };
        match shape {
            _ if tags.is_empty() => {}
            Ok(shape) => {
                let mut wkb = Vec::new();
                write_shape(&shape, None, &mut wkb);
                let (class, subclass) = tags::class(tags);
                let [kind, name, class, subclass] =
                    [Some(KINDS[kind]), tags::value(tags, "name"), Some(class), subclass]
                        .map(|text| text.map_or(Value::Null, |text| Value::Text(text.into())));
                rows.add(
                    [
                        kind,
                        Value::Integer(id),
                        name,
                        class,
                        subclass,
                        Value::Map(tags),
                        Value::Bytes(&wkb),
                    ],
                    None,
                );
            }
            Err(reason) => {
                let (count, ids) = self.left_out.entry((kind, reason)).or_default();
                *count += 1;
                ids.extend((ids.len() < IDS_SHOWN).then_some(id));
            }
        }
        Ok(())
    }

    fn of_relation(&mut self, ways: &[i64], tags: &Tags<'_>) -> io::Result<Result<Shape, LeftOut>> {
        if !matches!(tags::value(tags, "type"), Some("multipolygon" | "boundary")) {
            return Ok(Err(LeftOut::NoArea));
        }
        let (mut ways, mut paths, mut nodes) = (ways.to_vec(), Vec::new(), 0);
        ways.sort_unstable();
        ways.dedup();
        for way in ways {
            let Some(path) = self.store.way(way)? else { return Ok(Err(LeftOut::CutOff)) };
            nodes += path.len();
            if nodes > MOST_NODES {
                return Ok(Err(LeftOut::TooLarge));
            }
            paths.push(path);
        }
        Ok(area(&paths).map(Shape::MultiPolygon))
    }

    fn report(&self) {
        for ((kind, reason), (count, ids)) in &self.left_out {
            let why = match reason {
                LeftOut::CutOff if *kind == 1 => "cut off, with nodes that the extract lacks",
                LeftOut::CutOff => "cut off, with ways or nodes that the extract lacks",
                LeftOut::Flawed(Flaw::Open) => "not assembled, with a ring that does not close",
                LeftOut::Flawed(Flaw::Crossing) => {
                    "not assembled, with rings that cross or touch between nodes"
                }
                LeftOut::Flawed(Flaw::Empty) => "not assembled, with no length or area",
                LeftOut::TooLarge => "not assembled, with over 4 million nodes",
                LeftOut::NoArea => "neither multipolygon nor boundary",
            };
            let (name, kind, ids) = (
                &self.name,
                KINDS[*kind],
                Vec::from_iter(ids.iter().map(i64::to_string)).join(", "),
            );
            let (plural, more) = (
                if *count == 1 { " is" } else { "s are" },
                if *count as usize > IDS_SHOWN { ", …" } else { "" },
            );
            self.notes
                .add(format!("In {name}, {count} {kind}{plural} left out: {why} ({ids}{more})."));
        }
    }
}

fn degrees(spot: &Spot) -> Coord {
    spot.map(|fixed| f64::from(fixed) / 1e7).into()
}

fn line(path: &[Spot]) -> LineString {
    path.iter().map(degrees).collect()
}

fn of_way(mut path: Vec<Spot>, is_area: bool) -> Result<Shape, LeftOut> {
    path.dedup();
    if path.len() < 2 {
        return Err(LeftOut::Flawed(Flaw::Empty));
    }
    if !is_area || path.first() != path.last() {
        return Ok(Shape::LineString(line(&path)));
    }
    if !rings::is_counter_clockwise(&path) {
        path.reverse();
    }
    // Nearly every closed way is a plain ring, which validation sees at once.
    let plain = Shape::Polygon(Polygon::new(line(&path), Vec::new()));
    if Geometry::try_from(plain.clone()).is_ok() {
        return Ok(plain);
    }
    area(&[path]).map(|mut all| {
        if all.0.len() == 1 { Shape::Polygon(all.0.remove(0)) } else { Shape::MultiPolygon(all) }
    })
}

fn area(paths: &[Vec<Spot>]) -> Result<MultiPolygon, LeftOut> {
    let polygon = |rings: &Rings| {
        Polygon::new(line(&rings[0]), rings[1..].iter().map(|ring| line(ring)).collect())
    };
    let polygons: MultiPolygon =
        rings::assemble(paths).map_err(LeftOut::Flawed)?.iter().map(polygon).collect();
    // Rounding to floats can push a node across an edge that it all but touches.
    let is_valid = Geometry::try_from(Shape::MultiPolygon(polygons.clone())).is_ok();
    is_valid.then_some(polygons).ok_or(LeftOut::Flawed(Flaw::Crossing))
}
