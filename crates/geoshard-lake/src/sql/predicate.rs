//! From a condition in SQL to the tests on single columns that it implies.

use std::sync::Arc;

use sqlparser::ast::{BinaryOperator as Op, Expr, InTarget, UnaryOperator};

use super::constant::{call, region, value, widened};
use super::filter::{Atom, Filter, Origin, Region, Spelling, Test, Value, Wrap};
use super::operand::{Operand, is_constant, operand};

/// Each holds only for geometries whose boxes meet.
const RELATIONS: [&str; 12] = [
    "3dintersects",
    "contains",
    "containsproperly",
    "coveredby",
    "covers",
    "crosses",
    "equals",
    "envelopesintersect",
    "intersects",
    "overlaps",
    "touches",
    "within",
];

/// `under_not` is whether an odd number of `NOT` stand round it.
pub(super) fn filter(expr: &Expr, under_not: bool) -> Filter {
    match expr {
        Expr::Nested(inner) => filter(inner, under_not),
        Expr::IsTrue(inner) if !under_not => filter(inner, false),
        Expr::IsFalse(inner) if !under_not => filter(inner, true),
        Expr::UnaryOp { op: UnaryOperator::Not, expr } => filter(expr, !under_not),
        Expr::BinaryOp { left, op: op @ (Op::And | Op::Or), right } => {
            let both = [filter(left, under_not), filter(right, under_not)];
            if (*op == Op::And) != under_not { Filter::all(both) } else { Filter::either(both) }
        }
        Expr::BinaryOp { left, op: Op::Eq, right }
            if call(left).is_some() && is_true(right) && !under_not =>
        {
            filter(left, false)
        }
        Expr::In { expr: tuple, target: InTarget::List(rows), negated, .. }
            if matches!(**tuple, Expr::Tuple(_)) && *negated == under_not =>
        {
            let Expr::Tuple(columns) = &**tuple else { return Filter::Any };
            Filter::all(columns.iter().enumerate().filter_map(|(index, column)| {
                let cells = rows.iter().map(|row| match row {
                    Expr::Tuple(cells) => constant(cells.get(index)?),
                    _ => None,
                });
                Some(atom(
                    operand(column)?,
                    Test::Among(cells.collect::<Option<_>>()?),
                    false,
                    None,
                ))
            }))
        }
        _ => match test(expr) {
            Some((operand, test, negated)) if negated == under_not => {
                atom(operand, test, false, (!under_not).then_some(expr))
            }
            Some((operand, Test::Among(values), _)) => {
                atom(operand, Test::Outside(values), true, None)
            }
            Some((operand, Test::Between(Some((low, included)), None), _)) => {
                atom(operand, Test::Between(None, Some((low, !included))), true, None)
            }
            Some((operand, Test::Between(None, Some((high, included))), _)) => {
                atom(operand, Test::Between(Some((high, !included)), None), true, None)
            }
            _ => Filter::Any,
        },
    }
}

fn is_true(expr: &Expr) -> bool {
    matches!(expr, Expr::Value(literal) if literal.value == sqlparser::ast::Value::Boolean(true))
}

fn atom(operand: Operand, test: Test, negated: bool, origin: Option<&Expr>) -> Filter {
    let Operand { path: column, written, wraps, .. } = operand;
    let origin = origin.map(|expr| Arc::new(Origin { text: expr.to_string(), column: written }));
    // A bound on an ordinate is a window with open sides.
    let test = match (wraps.last(), &test) {
        (Some(&Wrap::Ordinate(axis)), Test::Between(low, high)) => {
            let end = |end: &Option<(Value, bool)>, open: f64| {
                end.as_ref().map_or(Some(open), |(value, _)| value.number())
            };
            let mut sides = [f64::NEG_INFINITY, f64::NEG_INFINITY, f64::INFINITY, f64::INFINITY];
            let ends = end(low, sides[axis]).zip(end(high, sides[axis + 2]));
            let region = ends.map(|ends| {
                (sides[axis], sides[axis + 2]) = ends;
                Region { bounds: sides.into(), exact: true }
            });
            Test::Window(region, Spelling::Ordinate)
        }
        _ => test,
    };
    Filter::Atom(Atom { column, wraps, test, negated, origin }.into())
}

fn constant(expr: &Expr) -> Option<Value> {
    is_constant(expr).then(|| value(expr))
}

/// The column, its test, and whether the expression is the opposite of that test.
fn test(expr: &Expr) -> Option<(Operand, Test, bool)> {
    let like = |column: &Expr, pattern: &Expr, ignore_case, negated: bool| {
        let test = match constant(pattern)? {
            Value::Text(pattern) => Test::Like { pattern, ignore_case },
            Value::Unknown if !ignore_case && matches!(pattern, Expr::Value(_)) => {
                Test::Among(vec![Value::Unknown])
            }
            _ => return None,
        };
        Some((operand(column)?, test, negated))
    };
    match expr {
        Expr::BinaryOp { left, op, right } => comparison(left, op, right),
        Expr::IsNotDistinctFrom(left, right) => comparison(left, &Op::Eq, right),
        Expr::IsNull(column) => Some((operand(column)?, Test::Null, false)),
        Expr::Between { expr, negated, low, high } => {
            let ends = Test::Between(Some((constant(low)?, true)), Some((constant(high)?, true)));
            Some((operand(expr)?, ends, *negated))
        }
        Expr::In { expr, target: InTarget::List(list), negated, .. } => {
            let values = list.iter().map(constant).collect::<Option<_>>()?;
            Some((operand(expr)?, Test::Among(values), *negated))
        }
        Expr::In { expr, target: InTarget::Unnest(list), negated, .. } => {
            Some((operand(expr)?, Test::Among(listed(list)?), *negated))
        }
        Expr::AnyOp { left, compare_op: Op::Eq, right, .. } => {
            Some((operand(left)?, Test::Among(listed(right)?), false))
        }
        Expr::Like { expr, pattern, negated, any: false, escape_char: None } => {
            like(expr, pattern, false, *negated)
        }
        Expr::ILike { expr, pattern, negated, any: false, escape_char: None } => {
            like(expr, pattern, true, *negated)
        }
        _ => {
            let (name, arguments) = call(expr)?;
            let (column, test) = function(&name, &arguments)?;
            Some((column, test, false))
        }
    }
}

/// The items of an array. A subquery is a join, and so gives none.
fn listed(expr: &Expr) -> Option<Vec<Value>> {
    match expr {
        Expr::Nested(inner) | Expr::Cast { expr: inner, .. } => listed(inner),
        Expr::Array(array) => array.elem.iter().map(constant).collect(),
        Expr::Subquery(_) => None,
        _ => Some(match constant(expr)? {
            Value::Text(text) => {
                let items = text.trim_matches(['{', '}']).split(',');
                items.map(|item| Value::Text(item.trim().trim_matches('"').to_owned())).collect()
            }
            _ => vec![Value::Unknown],
        }),
    }
}

fn comparison(left: &Expr, op: &Op, right: &Expr) -> Option<(Operand, Test, bool)> {
    let is_overlap = matches!(op, Op::PGOverlap)
        || matches!(op, Op::PGCustomBinaryOperator(parts) if parts.last().is_some_and(|name| name == "&&"));
    if is_overlap || matches!(op, Op::At | Op::PGRegexMatch) {
        let (column, other) = sides(left, right)?;
        // These operators also take arrays, ranges and patterns.
        let words = format!("{} {other}", column.path.join(".")).to_lowercase();
        let is_geometric = ["geom", "geog", "shape", "box"].iter().any(|word| words.contains(word))
            || call(other).is_some_and(|(name, _)| name.starts_with("st_"));
        let spelling = if is_overlap { Spelling::Boxes } else { Spelling::Relation };
        return is_geometric.then(|| (column, Test::Window(region(other), spelling), false));
    }
    let flipped = !is_constant(right);
    let (varying, value) = if flipped { (right, constant(left)?) } else { (left, value(right)) };
    let (below, included) = match op {
        Op::Eq | Op::Spaceship | Op::NotEq => {
            return Some((operand(varying)?, Test::Among(vec![value]), *op == Op::NotEq));
        }
        Op::Lt | Op::LtEq => (!flipped, *op == Op::LtEq),
        Op::Gt | Op::GtEq => (flipped, *op == Op::GtEq),
        _ => return None,
    };
    if let Some((name, arguments)) =
        call(varying).filter(|(name, _)| name.starts_with("st_distance"))
        && let (&[a, b, ..], true) = (&arguments[..], below)
    {
        let (column, test) = near(&name, a, b, &value)?;
        return Some((column, test, false));
    }
    let end = Some((value, included));
    let test = if below { Test::Between(None, end) } else { Test::Between(end, None) };
    Some((operand(varying)?, test, false))
}

/// The column and the constant of a test that takes them in either order. Two columns are a join.
fn sides<'a>(a: &'a Expr, b: &'a Expr) -> Option<(Operand, &'a Expr)> {
    let (column, other) = if is_constant(b) { (a, b) } else { (b, a) };
    is_constant(other).then_some((operand(column)?, other))
}

fn function(name: &str, arguments: &[&Expr]) -> Option<(Operand, Test)> {
    let window = |a, b, spelling| {
        let (column, other) = sides(a, b)?;
        let on_plane =
            |region: Region| Region { exact: region.exact && !column.on_globe, ..region };
        let test = Test::Window(region(other).map(on_plane), spelling);
        Some((column, test))
    };
    match (name.strip_prefix("st_"), arguments) {
        (Some(relation), &[a, b]) if RELATIONS.contains(&relation) => {
            window(a, b, Spelling::Relation)
        }
        (Some("intersects_extent"), &[a, b]) => window(a, b, Spelling::Boxes),
        (Some(within), &[a, b, distance, ..])
            if within.contains("dwithin") || within == "dfullywithin" =>
        {
            near(name, a, b, &constant(distance)?)
        }
        (Some("intersectsbox"), &[column, a, b, c, d]) => {
            let sides = [a, b, c, d].map(|side| value(side).number());
            let known = sides.iter().all(Option::is_some).then(|| Region {
                bounds: sides.map(Option::unwrap_or_default).into(),
                exact: false,
            });
            Some((operand(column)?, Test::Window(known, Spelling::Relation)))
        }
        (None, &[column, prefix]) if matches!(name, "starts_with" | "startswith" | "prefix") => {
            let test = match constant(prefix)? {
                Value::Text(text) if !text.contains(['%', '_', '\\']) => {
                    Test::Like { pattern: text + "%", ignore_case: false }
                }
                _ => Test::Among(vec![Value::Unknown]),
            };
            Some((operand(column)?, test))
        }
        _ => None,
    }
}

fn near(function: &str, a: &Expr, b: &Expr, distance: &Value) -> Option<(Operand, Test)> {
    let (column, other) = sides(a, b)?;
    let in_metres = column.on_globe || function.contains("spher");
    let around = region(other).zip(distance.number()).map(|(region, distance)| {
        widened(Region { exact: region.exact && !in_metres, ..region }, distance)
    });
    Some((column, Test::Window(around, Spelling::Relation)))
}
