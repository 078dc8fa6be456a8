//! A scan in one lake's numbers: what an engine can rule out at each step, and what it then reads.

use super::engine::{Engine, Obstacle};
use super::key_values::passes;
use super::model::{Column, Domain, Group, NULL_KEY, OPEN, Schema, Span};
use super::ordered;
use crate::log::{Log, side_of};
use crate::sql::{Atom, Filter, Scan, Test, Value};

/// A test on a zone. It fails only where no row can pass.
pub(super) enum Check {
    All(Vec<Check>),
    Either(Vec<Check>),
    Meets(usize, Span),
    /// The values are in order.
    Among(usize, Vec<f64>),
    Outside(usize, Vec<f64>),
}

pub(crate) struct Plan {
    pub(super) engine: Engine,
    /// Which files the table's own path takes in.
    pub(super) listed: Check,
    pub(super) paths: Check,
    pub(super) statistics: Check,
    /// What the engine tests on `first` columns before it reads the `rest`.
    pub(super) rows: Check,
    pub(super) first: Vec<usize>,
    pub(super) rest: Vec<usize>,
    /// The x and y that every wanted row's box meets.
    pub(super) window: [Span; 2],
    /// On each axis, the columns of the covering's two sides.
    pub(super) sides: [Option<[usize; 2]>; 2],
    pub(super) prunes_on_place: bool,
    /// A column and values of it that few row groups are likely to hold.
    pub(super) rare: Option<(usize, Vec<f64>)>,
    pub(super) limit: Option<f64>,
}

/// Rows of the data, whose values stand in for a query's placeholders.
#[derive(Clone, Copy)]
pub(crate) struct Probes<'a> {
    /// Each has a number for every span of a zone. There is at least one.
    pub(crate) rows: &'a [Vec<f64>],
    pub(crate) first: usize,
    /// Half the width of a window that the log does not tell.
    pub(crate) half_width: f64,
    /// Whether known values and windows move to the first row too.
    pub(crate) moves: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Step {
    Paths,
    Statistics,
    Rows,
}

struct Binder<'a> {
    schema: &'a Schema,
    engine: Engine,
    probes: Probes<'a>,
    /// What is added to each x and y.
    shift: [f64; 2],
}

/// In degrees: a window of about 10 km.
const USUAL_HALF_WIDTH: f64 = 0.05;

const ANY: Check = Check::All(Vec::new());

impl Check {
    pub(super) fn allows(&self, zone: &[Span]) -> bool {
        match self {
            Self::All(parts) => parts.iter().all(|part| part.allows(zone)),
            Self::Either(arms) => arms.iter().any(|arm| arm.allows(zone)),
            Self::Meets(column, [low, high]) => {
                zone[*column][0] <= *high && *low <= zone[*column][1]
            }
            Self::Among(column, values) => {
                let [low, high] = zone[*column];
                values
                    .get(values.partition_point(|value| *value < low))
                    .is_some_and(|value| *value <= high)
            }
            Self::Outside(column, values) => {
                zone[*column][0] != zone[*column][1] || !values.contains(&zone[*column][0])
            }
        }
    }

    fn all(parts: impl Iterator<Item = Self>) -> Self {
        let flat =
            parts.flat_map(|part| if let Self::All(inner) = part { inner } else { vec![part] });
        Self::All(flat.collect())
    }

    fn conjuncts(&self) -> &[Self] {
        if let Self::All(parts) = self { parts } else { std::slice::from_ref(self) }
    }

    fn among(column: usize, mut values: Vec<f64>) -> Self {
        values.sort_by(f64::total_cmp);
        Self::Among(column, values)
    }
}

impl<'a> Probes<'a> {
    /// An unknown window is as wide as the median of the log's first known ones.
    pub(crate) fn new(rows: &'a [Vec<f64>], log: &Log, schema: &Schema) -> Self {
        let probes = Self { rows, first: 0, half_width: USUAL_HALF_WIDTH, moves: false };
        let known = log
            .queries
            .iter()
            .flat_map(|query| &query.scans)
            .filter(|scan| !Self::are_needed(scan));
        let windows =
            known.take(1000).map(|scan| Plan::new(scan, schema, Engine::Generic, probes).window[1]);
        let mut half_widths = Vec::from_iter(
            windows
                .map(|[low, high]| (high - low) / 2.0)
                .filter(|half_width| half_width.is_finite()),
        );
        half_widths.sort_by(f64::total_cmp);
        Self {
            half_width: half_widths
                .get(half_widths.len() / 2)
                .map_or(USUAL_HALF_WIDTH, |half_width| half_width.max(0.0)),
            ..probes
        }
    }

    /// From the row after the first by `offset`, or else the next that has one, since no one asks for a null.
    fn value(&self, offset: usize, column: usize) -> Option<f64> {
        let rows = self.rows.iter().cycle().skip((self.first + offset) % self.rows.len());
        rows.take(self.rows.len()).map(|row| row[column]).find(|value| !value.is_nan())
    }

    /// Whether a scan's cost depends on them.
    pub(crate) fn are_needed(scan: &Scan) -> bool {
        let is_unknown = |atom: &&Atom| {
            matches!(atom.test, Test::Window(None, _))
                || atom.test.values().any(|value| *value == Value::Unknown)
        };
        scan.filter.atoms().iter().any(is_unknown)
    }
}

impl Plan {
    pub(crate) fn new(scan: &Scan, schema: &Schema, engine: Engine, probes: Probes<'_>) -> Self {
        let mut binder = Binder { schema, engine, probes, shift: [0.0; 2] };
        let mut window = binder.window(&binder.filter(&scan.filter, Step::Rows));
        if probes.moves && window.as_flattened().iter().all(|side| side.is_finite()) {
            let to = |axis: usize| probes.value(0, schema.axis(axis));
            binder.shift = [0, 1].map(|axis| {
                to(axis).map_or(0.0, |to| to - window[axis][0].midpoint(window[axis][1]))
            });
            window = binder.window(&binder.filter(&scan.filter, Step::Rows));
        }

        let early = scan
            .filter
            .conjuncts()
            .iter()
            .filter(|part| engine.is_duckdb() && is_tested_in_scan(part, engine));
        let leaves_of = |atom: &Atom| {
            schema.tested_by(atom).map_or_else(|| schema.leaves(&atom.column), |leaf| vec![leaf])
        };
        let mut first = Vec::from_iter(early.clone().flat_map(Filter::atoms).flat_map(leaves_of));
        let all = (0..schema.columns.len())
            .filter(|&leaf| scan.columns.has_all_of(&schema.columns[leaf].path[0]));
        let named = scan.columns.named.iter().flat_map(|path| schema.leaves(path));
        let mut rest = Vec::from_iter(
            all.chain(named).chain(scan.filter.atoms().into_iter().flat_map(leaves_of)),
        );
        for leaves in [&mut first, &mut rest] {
            leaves.sort_unstable();
            leaves.dedup();
        }
        rest.retain(|leaf| !first.contains(leaf));

        let rows = Check::all(early.map(|part| binder.filter(part, Step::Rows)));
        let rare = rows.conjuncts().iter().find_map(|check| match check {
            Check::Among(column, values) if !schema.columns[*column].recurs => {
                Some((*column, values.clone()))
            }
            _ => None,
        });
        let in_path = scan.path_keys.iter().filter_map(|(key, value)| {
            let index = schema.columns.iter().position(|column| column.path == [key.as_str()])?;
            let column = &schema.columns[index];
            let check =
                Check::Among(index, Vec::from_iter(column.number_for(&Value::Text(value.clone()))));
            Some((column.key.is_some(), check))
        });
        // In a layout that lacks the key, the query would have to filter on the column.
        let (listed, filtered): (Vec<_>, Vec<_>) = in_path.partition(|(is_key, _)| *is_key);
        let statistics = filtered
            .into_iter()
            .map(|(_, check)| check)
            .chain([binder.filter(&scan.filter, Step::Statistics)]);
        let statistics = Check::all(statistics);
        let is_key = |atom: &&Atom| {
            schema.tested_by(atom).is_some_and(|leaf| schema.columns[leaf].key.is_some())
        };
        Self {
            engine,
            listed: Check::all(listed.into_iter().map(|(_, check)| check)),
            paths: binder.filter(&scan.filter, Step::Paths),
            prunes_on_place: binder.window(&statistics) != [OPEN; 2],
            statistics,
            rows,
            first,
            rest,
            window,
            sides: [0, 1].map(|axis| {
                let is_side = |column: &Column| column.axis == Some(axis);
                Some([
                    schema.columns.iter().position(is_side)?,
                    schema.columns.iter().rposition(is_side)?,
                ])
            }),
            rare,
            limit: scan
                .limit
                .filter(|_| scan.filter.atoms().iter().all(is_key))
                .map(|rows| rows as f64),
        }
    }
}

/// DuckDB tests a condition on one column while it scans, unless it is a list of values.
/// To 1.5 a struct is one column, and to 2.0 each member is.
fn is_tested_in_scan(part: &Filter, engine: Engine) -> bool {
    let atoms = part.atoms();
    let is_value = |atom: &&Atom| {
        matches!(atom.test, Test::Among(_))
            && (!atom.is_wrapped() || (engine == Engine::DuckDb && atom.rounding().is_some()))
    };
    let is_list =
        atoms.iter().all(is_value) && atoms.iter().flat_map(|atom| atom.test.values()).count() > 1;
    let is_same = |atom: &&Atom| match engine {
        Engine::DuckDb2 => atom.column == atoms[0].column,
        _ => atom.column[0] == atoms[0].column[0],
    };
    !is_list && atoms.iter().all(is_same)
}

impl Binder<'_> {
    fn window(&self, check: &Check) -> [Span; 2] {
        let mut window = [OPEN; 2];
        for part in check.conjuncts() {
            let Check::Meets(column, [low, high]) = *part else { continue };
            let Some(axis) = self.axis_of(column) else { continue };
            window[axis] = [window[axis][0].max(low), window[axis][1].min(high)];
        }
        window
    }

    fn axis_of(&self, column: usize) -> Option<usize> {
        match self.schema.columns.get(column) {
            Some(column) => column.axis.or_else(|| {
                side_of(column.path.last()?).filter(|_| column.domain == Domain::Number)
            }),
            None => Some(column - self.schema.columns.len()),
        }
    }

    fn filter(&self, filter: &Filter, step: Step) -> Check {
        match filter {
            Filter::Any => ANY,
            Filter::All(parts) => Check::all(parts.iter().map(|part| self.filter(part, step))),
            Filter::Either(arms) => {
                // DuckDB has statistics answer an OR only on one column. On a member of a struct,
                // 1.5 needs a list of values.
                let is_plain = || {
                    let atoms = filter.atoms();
                    let is_answered = |atom: &Atom| {
                        atom.column.len() == 1
                            || self.engine == Engine::DuckDb2
                            || matches!(atom.test, Test::Among(_))
                    };
                    atoms.iter().all(|atom| atom.column == atoms[0].column && is_answered(atom))
                };
                let is_ignored = step == Step::Statistics && self.engine.is_duckdb() && !is_plain();
                let step = if is_ignored { Step::Paths } else { step };
                Check::Either(arms.iter().map(|arm| self.filter(arm, step)).collect())
            }
            Filter::Atom(atom) => self.atom(atom, step).unwrap_or(ANY),
        }
    }

    fn atom(&self, atom: &Atom, step: Step) -> Option<Check> {
        let index = self.schema.tested_by(atom)?;
        let column = &self.schema.columns[index];
        let obstacle = self.engine.obstacle(atom, column, self.schema);
        let spans = ordered::spans(atom, column);
        let needs_working_out =
            obstacle.is_some() || spans.is_some() || matches!(atom.test, Test::Like { .. });
        match &column.key {
            Some(values) if needs_working_out => {
                let may = self.engine.evaluates_keys()
                    || (obstacle.is_none() && atom.test.prefix().is_some());
                let passing =
                    values.iter().filter(|(spelled, _)| passes(atom, spelled) != Some(false));
                return may
                    .then(|| Check::among(index, passing.map(|(_, value)| *value).collect()));
            }
            None if step == Step::Paths || (step == Step::Statistics && obstacle.is_some()) => {
                return None;
            }
            _ => {}
        }
        if let Some(spans) = spans {
            let arms = spans.into_iter().map(|span| Check::Meets(index, span));
            return Some(Check::Either(arms.collect()));
        }
        let is_window = matches!(atom.test, Test::Window(..));
        if !is_window && matches!(obstacle, Some(Obstacle::Function | Obstacle::WrongType)) {
            return None;
        }
        let moves = self.probes.moves && matches!(atom.test, Test::Among(_));
        let listed = |values: &[Value]| {
            let number = |(offset, value): (usize, &Value)| match *value == Value::Unknown || moves
            {
                true => self.probes.value(offset, index),
                false => column.number_for(value),
            };
            values.iter().enumerate().map(number).collect::<Option<Vec<f64>>>()
        };
        Some(match &atom.test {
            Test::Among(values) => Check::among(index, listed(values)?),
            Test::Outside(values) => Check::Outside(index, listed(values)?),
            Test::Null => Check::Among(column.key.as_ref().map(|_| index)?, vec![NULL_KEY]),
            Test::Like { .. } => {
                let prefix = atom.test.prefix()?;
                Check::Meets(
                    index,
                    [column.rank(prefix), column.rank(&format!("{prefix}{}", char::MAX))],
                )
            }
            Test::Between(low, high) => {
                Check::Meets(index, [self.end(index, low, -1.0)?, self.end(index, high, 1.0)?])
            }
            Test::Window(region, _) => {
                let span = |axis: usize| match region {
                    Some(region) => Some(
                        Group::spans_of(region.bounds)[axis].map(|side| side + self.shift[axis]),
                    ),
                    None => {
                        let middle = self.probes.value(0, self.schema.axis(axis))?;
                        Some([middle - self.probes.half_width, middle + self.probes.half_width])
                    }
                };
                Check::All(vec![
                    Check::Meets(self.schema.axis(0), span(0)?),
                    Check::Meets(self.schema.axis(1), span(1)?),
                ])
            }
        })
    }

    /// One end of a range: the low one if `outward` is -1, and the high one if it is 1.
    fn end(&self, column: usize, end: &Option<(Value, bool)>, outward: f64) -> Option<f64> {
        let Some((value, included)) = end else { return Some(outward * f64::INFINITY) };
        let number = match (value, self.axis_of(column)) {
            (Value::Unknown, Some(axis)) => {
                self.probes.value(0, self.schema.axis(axis))? + outward * self.probes.half_width
            }
            (Value::Unknown, None) => return self.probes.value(0, column),
            (_, axis) => {
                self.schema.columns[column].number_for(value)?
                    + axis.map_or(0.0, |axis| self.shift[axis])
            }
        };
        Some(match (included, outward > 0.0) {
            (true, _) => number,
            (false, true) => number.next_down(),
            (false, false) => number.next_up(),
        })
    }
}
