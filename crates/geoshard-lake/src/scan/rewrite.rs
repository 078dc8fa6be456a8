//! Predicates that prune and keep the result. Most add a condition that the old one implies.

use std::collections::BTreeSet;

use arrow_array::temporal_conversions::{SECONDS_IN_DAY, timestamp_s_to_datetime};
use arrow_schema::DataType;
use geoshard_io::Bounds;

use crate::PartitionKey;
use crate::condition::{identifier, is_one_of};
use crate::cost::{Column, Domain, Engine, Obstacle, Schema, passes};
use crate::manifest::{Level, Manifest};
use crate::period::Period;
use crate::sql::{Atom, Spelling, Test, Value, Wrap};

/// More than a covering of 32-bit floats is rounded by.
const ROUNDING: f64 = 1e-4;

/// The most seconds by which a time zone differs from UTC.
const WIDEST_OFFSET: f64 = 14.0 * 3600.0;

pub(super) struct Rewriter<'a> {
    pub(super) schema: &'a Schema,
    pub(super) engine: Engine,
    pub(super) manifest: Option<&'a Manifest>,
}

/// Another column of the atom's table, qualified as the atom's own is.
fn beside(atom: &Atom, path: &[String]) -> Option<String> {
    let written = &atom.origin.as_ref()?.column;
    let table = written.iter().take(written.len().checked_sub(atom.column.len())?).cloned();
    Some(Vec::from_iter(table.chain(path.iter().map(|part| identifier(part)))).join("."))
}

fn and(atom: &Atom, implied: &[String]) -> Option<String> {
    let old = &atom.origin.as_ref()?.text;
    (!implied.is_empty()).then(|| format!("({} AND {old})", implied.join(" AND ")))
}

impl Rewriter<'_> {
    /// The finest level of directories that is derived from the atom's column, unless that is a key itself.
    fn derived_level(&self, atom: &Atom) -> Option<Level<'_>> {
        let (layout, name) = (&self.manifest?.layout, atom.column.join("."));
        let levels = layout
            .levels()
            .filter(|level| level.column.is_some_and(|column| column.to_lowercase() == name));
        let finest = levels.min_by_key(|level| level.key.and_then(PartitionKey::period))?;
        (!finest.is_column() && self.engine != Engine::Sedona).then_some(finest)
    }

    /// The key of that level.
    pub(super) fn derived_key(&self, atom: &Atom) -> Option<&str> {
        self.derived_level(atom).map(|level| level.name)
    }

    pub(super) fn with_derived_key(&self, atom: &Atom) -> Option<String> {
        let level = self.derived_level(atom)?;
        let names = match level.key.and_then(PartitionKey::period) {
            Some(period) => self.periods_for(atom, level, period)?,
            None => self.values_for(atom, level)?,
        };
        let key = beside(atom, &[level.name.to_owned()])?;
        and(atom, &[is_one_of(&key, &Vec::from_iter(names))])
    }

    /// The names of a time key's directories in which a row may pass.
    fn periods_for(&self, atom: &Atom, level: Level<'_>, period: Period) -> Option<BTreeSet<&str>> {
        let manifest = self.manifest?;
        let schema = manifest.schema.as_ref()?.decode(&"the lake").ok()?;
        let column = crate::column::Column::find(schema.declared.fields(), level.column?).ok()?;
        // An engine reads a literal in its own time zone, which the log does not give.
        let has_zone = matches!(column.data_type, DataType::Timestamp(_, Some(_)));
        let leeway = if has_zone { WIDEST_OFFSET } else { 0.0 };
        let end = |end: &Option<(Value, bool)>, open: f64| {
            end.as_ref().map_or(Some(open), |(value, _)| value.time())
        };
        let ranges = match &atom.test {
            _ if !atom.wraps.is_empty() => return None,
            Test::Among(values) => {
                values.iter().map(|value| value.time().map(|at| [at, at])).collect::<Option<_>>()?
            }
            Test::Between(low, high) => {
                vec![[end(low, f64::NEG_INFINITY)?, end(high, f64::INFINITY)?]]
            }
            _ => return None,
        };
        let may_pass = |name: &str| {
            period.seconds(name).is_none_or(|own| {
                let meets = |&[low, high]: &[f64; 2]| {
                    low - leeway < own.end as f64 && high + leeway >= own.start as f64
                };
                ranges.iter().any(meets)
            })
        };
        let timed = manifest.partitions.iter().filter(|one| level.value_of(one).is_some());
        Some(timed.map(|one| level.name_of(one)).filter(|name| may_pass(name)).collect())
    }

    /// The names of the directories whose value passes.
    fn values_for(&self, atom: &Atom, level: Level<'_>) -> Option<BTreeSet<&str>> {
        let column = &self.schema.columns[self.schema.tested_by(atom)?];
        // The manifest spells every value as text, and the literals must not be compared as that.
        let typed = |value: &Value| match column.domain {
            Domain::Number if atom.wraps.is_empty() => {
                value.number().map(|number| Value::Number { number, double: false })
            }
            Domain::Time if atom.wraps.is_empty() => value.time().map(Value::Time),
            Domain::Other => None,
            _ => Some(value.clone()),
        };
        let end = |end: &Option<(Value, bool)>| {
            end.as_ref()
                .map_or(Some(None), |(value, included)| Some(Some((typed(value)?, *included))))
        };
        let test = match &atom.test {
            Test::Among(values) => Test::Among(values.iter().map(typed).collect::<Option<_>>()?),
            Test::Between(low, high) => Test::Between(end(low)?, end(high)?),
            other => other.clone(),
        };
        let (typed, mut names) = (Atom { test, ..atom.clone() }, BTreeSet::new());
        for partition in &self.manifest?.partitions {
            let kept = level
                .value_of(partition)
                .map_or(Some(matches!(atom.test, Test::Null)), |value| passes(&typed, &value));
            names.extend(kept?.then_some(level.name_of(partition)));
        }
        Some(names)
    }

    /// `direct` has the atoms that every row of the scan must pass.
    pub(super) fn replacement(
        &self,
        obstacle: Obstacle,
        atom: &Atom,
        column: &Column,
        direct: &[&Atom],
    ) -> Option<String> {
        let name = beside(atom, &column.path)?;
        let is_direct = direct.iter().any(|other| std::ptr::eq(*other, atom));
        match (&column.key, &atom.test, obstacle) {
            (Some(values), ..) if !matches!(atom.test, Test::Null) => {
                let mut kept = Vec::new();
                for (spelled, _) in values {
                    kept.extend(passes(atom, spelled)?.then_some(spelled.as_str()));
                }
                Some(is_one_of(&name, &kept))
            }
            // Inside an OR, DuckDB would read what is added and prune nothing on it.
            _ if !is_direct && self.engine.is_duckdb() => None,
            // The box of a function of the geometry need not be the geometry's.
            (_, Test::Window(..), _)
                if atom
                    .wraps
                    .iter()
                    .any(|wrap| !matches!(wrap, Wrap::Decode | Wrap::Ordinate(_))) =>
            {
                None
            }
            (_, Test::Window(region, spelling), _) => {
                let bounds = region.filter(|region| region.exact)?.bounds;
                match (self.engine, spelling) {
                    (Engine::Sedona, Spelling::Boxes) => self
                        .schema
                        .has_only_points
                        .then(|| self.intersects(atom, bounds, 0.0))
                        .flatten(),
                    (Engine::Sedona, Spelling::Ordinate) if !self.schema.has_only_points => None,
                    (Engine::Sedona, _) => and(atom, &[self.intersects(atom, bounds, 0.0)?]),
                    _ => and(atom, &self.meets(atom, bounds)?),
                }
            }
            (.., Obstacle::Spelling) if is_direct => {
                and(atom, &[self.intersects(atom, self.holding(direct)?, ROUNDING)?])
            }
            (_, Test::Between(low, high), Obstacle::Double | Obstacle::Subscript)
                if column.is_float32 =>
            {
                // The nearest float that the end lets in.
                let end = |end: &Option<(Value, bool)>, sign: f32, op: &str| {
                    let Some((value, included)) = end else { return Some(None) };
                    let exact =
                        f64::from(sign) * value.number().filter(|number| number.abs() < 1e30)?;
                    let is_double = matches!(value, Value::Number { double: true, .. });
                    let (near, exact) =
                        (exact as f32, if is_double { exact } else { f64::from(exact as f32) });
                    let is_in = f64::from(near) < exact || (*included && f64::from(near) == exact);
                    Some(Some(format!(
                        "{name} {op} CAST('{}' AS FLOAT)",
                        sign * if is_in { near } else { near.next_down() }
                    )))
                };
                let terms = [end(low, -1.0, ">=")?, end(high, 1.0, "<=")?];
                Some(format!("({})", Vec::from_iter(terms.into_iter().flatten()).join(" AND ")))
            }
            (_, Test::Between(low, high), Obstacle::Subscript) => {
                let term = |end: &Option<(Value, bool)>, op: &str| {
                    Some(format!("{name} {op} {}", end.as_ref()?.0.number()?))
                };
                and(
                    atom,
                    &Vec::from_iter([term(low, ">="), term(high, "<=")].into_iter().flatten()),
                )
            }
            (.., Obstacle::Function) if column.domain == Domain::Time => {
                and(atom, &days(atom, &name)?)
            }
            _ => None,
        }
    }

    /// Conditions for DuckDB that hold where a row's box meets these bounds.
    fn meets(&self, atom: &Atom, bounds: Bounds) -> Option<Vec<String>> {
        let Some(covering) = &self.schema.covering else {
            let geometry = beside(atom, &self.schema.columns[self.schema.geometry?].path)?;
            return Some(vec![format!("{geometry} && ST_MakeEnvelope({})", corners(bounds, 0.0))]);
        };
        // `&&` itself compares boxes of floats, and a covering may be rounded either way.
        let outward =
            |side: f64, sign: f64| ((sign * side / ROUNDING).ceil() + 1.0) * ROUNDING * sign;
        let sides = [
            ("<=", outward(bounds.xmax, 1.0)),
            ("<=", outward(bounds.ymax, 1.0)),
            (">=", outward(bounds.xmin, -1.0)),
            (">=", outward(bounds.ymin, -1.0)),
        ];
        let terms = covering.iter().zip(sides).filter(|(_, (_, side))| side.abs() <= 361.0);
        terms
            .map(|(path, (op, side))| Some(format!("{} {op} {side:.4}", beside(atom, path)?)))
            .collect()
    }

    fn intersects(&self, atom: &Atom, bounds: Bounds, margin: f64) -> Option<String> {
        let geometry = beside(atom, &self.schema.columns[self.schema.geometry?].path)?;
        Some(format!(
            "ST_Intersects({geometry}, ST_SetSRID(ST_MakeEnvelope({}), 4326))",
            corners(bounds, margin)
        ))
    }

    /// A box that each geometry touches if its bbox passes these tests. A line's box can meet a
    /// window that the line misses, so there only the tests that keep it inside count.
    fn holding(&self, atoms: &[&Atom]) -> Option<Bounds> {
        let mut sides = [f64::NEG_INFINITY, f64::NEG_INFINITY, f64::INFINITY, f64::INFINITY];
        for (side, path) in self.schema.covering.as_ref()?.iter().enumerate() {
            let is_on_it = |atom: &&&Atom| {
                !atom.is_wrapped()
                    && atom.column.iter().cloned().eq(path.iter().map(|part| part.to_lowercase()))
            };
            for atom in atoms.iter().filter(is_on_it) {
                let Test::Between(low, high) = &atom.test else { continue };
                let (axis, number) =
                    (side % 2, |end: &Option<(Value, bool)>| end.as_ref()?.0.number());
                if let Some(low) = number(low).filter(|_| side < 2 || self.schema.has_only_points) {
                    sides[axis] = sides[axis].max(low);
                }
                if let Some(high) =
                    number(high).filter(|_| side >= 2 || self.schema.has_only_points)
                {
                    sides[axis + 2] = sides[axis + 2].min(high);
                }
            }
        }
        (sides.iter().all(|side| side.is_finite()) && sides[0] <= sides[2] && sides[1] <= sides[3])
            .then(|| sides.into())
    }
}

fn corners(bounds: Bounds, margin: f64) -> String {
    let sides =
        [bounds.xmin - margin, bounds.ymin - margin, bounds.xmax + margin, bounds.ymax + margin];
    let text = |side: f64| if margin > 0.0 { format!("{side:.5}") } else { side.to_string() };
    sides.map(|side| text(side.clamp(-1e9, 1e9))).join(", ")
}

/// Bounds on a time that is rounded, or whose year is tested. They leave a day for its zone.
fn days(atom: &Atom, name: &str) -> Option<Vec<String>> {
    let day = SECONDS_IN_DAY as f64;
    let span = |value: &Value| match atom.wraps[..] {
        [Wrap::ToDate] => Some([value.time()?, value.time()? + day]),
        [Wrap::Truncate(unit)] => {
            Some([value.time()?, unit.add(value.time()?, 1)?.max(value.time()? + day)])
        }
        [Wrap::Year] => {
            let start = |year: f64| Value::Text(format!("{:04}-01-01", year.floor() as i64)).time();
            Some([start(value.number()?)?, start(value.number()? + 1.0)?])
        }
        _ => None,
    };
    let ends = match &atom.test {
        Test::Among(values) => {
            let spans = values.iter().map(span).collect::<Option<Vec<_>>>()?;
            [
                spans.iter().map(|span| span[0]).reduce(f64::min),
                spans.iter().map(|span| span[1]).reduce(f64::max),
            ]
        }
        Test::Between(low, high) => {
            [(low, 0), (high, 1)].map(|(end, side)| Some(span(&end.as_ref()?.0)?[side]))
        }
        _ => return None,
    };
    let term = |(end, (op, margin)): (Option<f64>, (&str, f64))| {
        Some(format!("{name} {op} '{}'", timestamp_s_to_datetime((end? + margin) as i64)?.date()))
    };
    Some(ends.into_iter().zip([(">=", -day), ("<=", day)]).filter_map(term).collect())
}
