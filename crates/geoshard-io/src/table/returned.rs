//! A lake's own covering and keys, in rows that left it through another tool and so have them as columns.
//!
//! A name only makes a column suspect. It is left out if its values are what a lake would have made of the rows.

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, ArrayRef, BinaryArray};
use arrow_schema::{ArrowError, DataType};
use geoshard_core::Grid;

use super::batches::{Batches, StoredRows};
use super::paths::ColumnPath;
use super::sources::{Optional, Source};
use crate::schema::{Column, Merger, Role, convert, plain, to_text};
use crate::{Edges, ReadError, Wkb};

const SIDES: [&str; 4] = ["xmin", "ymin", "xmax", "ymax"];

/// A little over two steps of a 32-bit float: one for rounding outward, and one for printing it.
const TOLERANCE: f64 = 3e-7;

struct Suspect {
    index: usize,
    kind: Kind,
    matches: u64,
    misses: u64,
}

enum Kind {
    Covering,
    Cell,
    /// With the column that it would be derived from: its index, its type and the way into it.
    Key(usize, Box<Column>, ColumnPath),
}

impl Source {
    /// Finds them, and gives their names.
    pub(super) fn find_layout_columns(&mut self) -> Result<Vec<String>, ReadError> {
        let suspects = self.columns().enumerate().filter_map(|(index, column)| {
            Some(Suspect { index, kind: self.kind_of(column)?, matches: 0, misses: 0 })
        });
        // A few messages may all have a value such as `all` by chance.
        let is_topic = self.location.parsed().is_some();
        let mut suspects =
            Vec::from_iter(suspects.filter(|own| !is_topic || matches!(own.kind, Kind::Covering)));
        if suspects.is_empty() {
            return Ok(Vec::new());
        }
        self.judge(&mut suspects)?;
        let (ours, others): (Vec<_>, Vec<_>) = suspects.into_iter().partition(Suspect::is_ours);
        let name = |suspect: &Suspect| self.column(suspect.index).name().to_owned();
        let names = Vec::from_iter(ours.iter().map(name));
        // Rows that were all moved have a covering that no longer fits. Its type and the keys beside it still show it.
        let has_covering = ours.iter().any(|suspect| matches!(suspect.kind, Kind::Covering));
        let stale = others.iter().filter(|suspect| {
            let sides = &self.column(suspect.index).children;
            !(names.is_empty() || has_covering || sides.is_empty())
                && sides.iter().all(|side| *side.data_type() == DataType::Float32)
        });
        let stale = Vec::from_iter(stale.map(|suspect| (name(suspect), Optional::Derived)));
        self.optional
            .extend(names.iter().map(|name| (name.clone(), Optional::Layout)).chain(stale));
        if !names.is_empty() {
            // These were a table's columns, whichever part of a Feature now holds them.
            let plain = |column: &Column| Column { role: Role::Unknown, ..column.clone() };
            self.stored = self.stored.iter().map(plain).collect();
        }
        Ok(names)
    }

    fn kind_of(&self, column: &Column) -> Option<Kind> {
        let name = without_number(column.name())
            .filter(|name| name.ends_with("key") || name.ends_with("_bbox"));
        let is_text = plain(column.data_type()).is_string();
        let is_box = column.children.len() == 4
            && SIDES.iter().all(|side| {
                let mut members = column.children.iter();
                members.any(|own| own.name() == *side && own.data_type().is_numeric())
            });
        match name.unwrap_or(column.name()) {
            "bbox" | "geometry_bbox" => (is_box || is_text).then_some(Kind::Covering),
            "cell" | "cell_key" => is_text.then_some(Kind::Cell),
            key if is_text && key.ends_with("key") => {
                self.columns().enumerate().find_map(|(index, base)| {
                    let path = path_with_key(base, base.name(), key)?;
                    let alone = Merger::default().merge(&[base], true, "").ok()?;
                    let path = ColumnPath::find(&vec![alone.to_field()].into(), &path)?;
                    (base.name() != column.name()).then_some(Kind::Key(index, alone.into(), path))
                })
            }
            _ => None,
        }
    }

    fn judge(&self, suspects: &mut [Suspect]) -> Result<(), ReadError> {
        let is_wanted = |name: &str| {
            suspects.iter().any(|suspect| {
                self.column(suspect.index).name() == name
                    || match &suspect.kind {
                        Kind::Covering => self.makes_geometry(name),
                        Kind::Cell => false,
                        Kind::Key(_, base, _) => base.name() == name,
                    }
            })
        };
        for rows in Batches::whole(self, &is_wanted)? {
            let rows = rows?;
            for suspect in suspects.iter_mut().filter(|suspect| !suspect.is_refuted()) {
                // What cannot even be compared is the user's.
                let verdicts = self.verdicts(suspect, &rows).unwrap_or(vec![false; rows.count]);
                let matches = verdicts.iter().filter(|is_match| **is_match).count();
                suspect.matches += matches as u64;
                suspect.misses += (verdicts.len() - matches) as u64;
            }
            if suspects.iter().all(Suspect::is_refuted) {
                break;
            }
        }
        Ok(())
    }

    /// For each value that is not null, whether a lake would have made it.
    fn verdicts(&self, suspect: &Suspect, rows: &StoredRows) -> Result<Vec<bool>, ArrowError> {
        let values = self.values(suspect.index, rows, &DataType::Utf8)?;
        let texts = || convert(&values, &DataType::Utf8).and_then(|texts| to_text(&texts));
        Ok(match &suspect.kind {
            Kind::Cell => texts()?.iter().flatten().map(is_cell).collect(),
            Kind::Key(index, base, path) => {
                let field = base.to_field();
                let data_type = plain(field.data_type());
                let whole = convert(&self.values(*index, rows, &data_type)?, &data_type)?;
                let bases = to_text(&path.values(&vec![field].into(), &[whole])?)?;
                let keys = texts()?;
                keys.iter().zip(&bases).filter_map(|(key, base)| Some(is_key(key?, base))).collect()
            }
            Kind::Covering => {
                let (geometries, _) = self.main_geometries(rows)?;
                covers(&values, geometries.as_binary(), self.geometries[0].edges())?
            }
        })
    }
}

impl Suspect {
    /// A covering is still one if some of its rows were moved meanwhile.
    fn is_ours(&self) -> bool {
        self.matches > self.misses && (self.misses == 0 || matches!(self.kind, Kind::Covering))
    }

    fn is_refuted(&self) -> bool {
        match self.kind {
            Kind::Covering => self.misses > self.matches + 10_000,
            _ => self.misses > 0,
        }
    }
}

/// Without the `_2` that tells a name from one that was taken, if it has such an end.
fn without_number(name: &str) -> Option<&str> {
    name.rsplit_once('_').filter(|(_, number)| number.parse::<u32>().is_ok()).map(|(stem, _)| stem)
}

/// As a lake spells text in the name of a directory.
fn slug(text: &str) -> String {
    text.chars().take(50).map(|own| if own.is_ascii_alphanumeric() { own } else { '_' }).collect()
}

/// The path of the column or of a member in it, if a lake would name its derived key `key`.
fn path_with_key(column: &Column, path: &str, key: &str) -> Option<String> {
    if column.children.is_empty() {
        let own = slug(path) + "_key";
        let own = own.trim_start_matches(|first: char| !first.is_ascii_alphabetic());
        return (own == key).then(|| path.to_owned());
    }
    let mut members = column.children.iter();
    members.find_map(|member| path_with_key(member, &format!("{path}.{}", member.name()), key))
}

fn is_cell(value: &str) -> bool {
    let names_one = |(grid, cell): (&str, &str)| {
        grid.parse::<Grid>().is_ok_and(|grid| grid.parse_cell(cell).is_ok())
    };
    matches!(value, "all" | "no_place") || value.split_once('_').is_some_and(names_one)
}

fn is_key(key: &str, value: Option<&str>) -> bool {
    [Some(key), without_number(key)].into_iter().flatten().any(|key| match value {
        // CSV has one spelling for a null and for empty text.
        None => matches!(key, "no_value" | "v_"),
        Some(value) => key == value || key.strip_prefix("v_") == Some(&slug(value)),
    })
}

/// For each box that is not null, whether it is that of its row's geometry.
fn covers(
    boxes: &ArrayRef,
    geometries: &BinaryArray,
    edges: Edges,
) -> Result<Vec<bool>, ArrowError> {
    let sides: Vec<Option<[f64; 4]>> = match boxes.as_struct_opt() {
        Some(boxes) => {
            let sides = SIDES.iter().filter_map(|side| boxes.column_by_name(side));
            let sides = sides.map(|side| convert(side, &DataType::Float64));
            let sides = sides.collect::<Result<Vec<_>, _>>()?;
            let side = |at: usize, row| sides[at].as_primitive::<Float64Type>().value(row);
            let is_given = |row| boxes.is_valid(row) && sides[0].is_valid(row);
            let of_row = |row| is_given(row).then(|| [0, 1, 2, 3].map(|at| side(at, row)));
            (0..boxes.len()).map(of_row).collect()
        }
        None => to_text(boxes)?.iter().map(|text| text.map(sides_in_text)).collect(),
    };
    let verdict = |(sides, wkb): (Option<[f64; 4]>, Option<&[u8]>)| {
        let (sides, bounds) = (sides?, wkb.and_then(|wkb| edges.bounds(&Wkb::parse(wkb)?)));
        let is_near = |(side, own): (f64, f64)| (side - own).abs() <= TOLERANCE * own.abs() + 1e-37;
        let own = bounds.map(|own| [own.xmin, own.ymin, own.xmax, own.ymax]);
        Some(own.is_some_and(|own| sides.into_iter().zip(own).all(is_near)))
    };
    Ok(sides.into_iter().zip(geometries).filter_map(verdict).collect())
}

/// From JSON, or from `{'xmin': 9.5, …}` as DuckDB and pandas put it in a cell. What is missing is NaN.
fn sides_in_text(text: &str) -> [f64; 4] {
    let members = Vec::from_iter(text.trim_matches(['{', '}']).split(','));
    SIDES.map(|side| {
        let number = members.iter().filter(|_| members.len() == 4).find_map(|member| {
            let (name, number) = member.split_once(':')?;
            (name.trim_matches([' ', '\'', '"']) == side).then(|| number.trim().parse().ok())?
        });
        number.unwrap_or(f64::NAN)
    })
}
