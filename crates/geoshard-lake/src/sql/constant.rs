//! The values and regions that expressions without columns stand for.

use geoshard_io::{Bounds, Wkb};
use sqlparser::ast::{
    self, BinaryOperator, DataType, Expr, FunctionArg, FunctionArgExpr, FunctionArguments,
    UnaryOperator,
};

use super::filter::{Region, Value};
use super::syntax::item_expr;
use super::time::Unit;

const METRES_A_DEGREE: f64 = 111_195.0;

/// A function's name in lower case without its schema, and its arguments.
pub(super) fn call(expr: &Expr) -> Option<(String, Vec<&Expr>)> {
    let Expr::Function(function) = expr else { return None };
    let name = function.name.0.last()?.as_ident()?.value.to_lowercase();
    let FunctionArguments::List(list) = &function.args else { return Some((name, Vec::new())) };
    Some((name, list.args.iter().filter_map(argument).collect()))
}

pub(super) fn argument(argument: &FunctionArg) -> Option<&Expr> {
    let (FunctionArg::Named { arg, .. }
    | FunctionArg::ExprNamed { arg, .. }
    | FunctionArg::Unnamed(arg)) = argument;
    if let FunctionArgExpr::Expr(expr) = arg { Some(expr) } else { None }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cast {
    Text,
    Number,
    Double,
    Date,
    Timestamp,
    Geometry,
    Geography,
    Other,
}

impl Cast {
    pub(super) fn to(data_type: &DataType) -> Self {
        let name = data_type.to_string().to_lowercase();
        let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
        match name.as_str() {
            "date" => Self::Date,
            _ if has(&["[", "array", "interval"]) => Self::Other,
            _ if has(&["geography"]) => Self::Geography,
            _ if has(&["geometry", "box", "point", "polygon", "wkb"]) => Self::Geometry,
            _ if has(&["timestamp", "datetime"]) => Self::Timestamp,
            _ if has(&["char", "text", "string"]) => Self::Text,
            _ if has(&["double", "float8", "float64"]) => Self::Double,
            _ if has(&["int", "float", "real", "dec", "num"]) => Self::Number,
            _ => Self::Other,
        }
    }

    fn apply(self, value: Value) -> Value {
        let cast = match (self, &value) {
            (Self::Text | Self::Geometry | Self::Geography, Value::Text(_)) => Some(value),
            (Self::Text, Value::Number { number, .. }) => Some(Value::Text(number.to_string())),
            (Self::Number | Self::Double, _) => {
                value.number().map(|number| Value::Number { number, double: self == Self::Double })
            }
            // The date of any other time may depend on the engine's zone.
            (Self::Date, _) => value
                .time()
                .filter(|time| Unit::DAY.truncate(*time) == Some(*time))
                .map(Value::Time),
            (Self::Timestamp, _) => value.time().map(Value::Time),
            _ => None,
        };
        cast.unwrap_or(Value::Unknown)
    }
}

pub(super) fn value(expr: &Expr) -> Value {
    match expr {
        Expr::Nested(inner) | Expr::UnaryOp { op: UnaryOperator::Plus, expr: inner } => {
            value(inner)
        }
        Expr::Subquery(query) => only_item(query).map_or(Value::Unknown, value),
        Expr::Value(literal) => literal_value(&literal.value),
        Expr::TypedString(typed) => Cast::to(&typed.data_type).apply(literal_value(&typed.value)),
        Expr::Cast { expr, data_type, .. } => Cast::to(data_type).apply(value(expr)),
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } => match value(expr) {
            Value::Number { number, double } => Value::Number { number: -number, double },
            _ => Value::Unknown,
        },
        Expr::BinaryOp { left, op, right } => match value(left) {
            Value::Time(time) => shifted(time, left, op, right).map_or(Value::Unknown, Value::Time),
            left => arithmetic(&left, op, &value(right)),
        },
        _ => match call(expr).as_ref().map(|(name, arguments)| (name.as_str(), &arguments[..])) {
            Some(("date" | "to_date", [text])) => Cast::Date.apply(value(text)),
            Some(("timestamp" | "to_timestamp", [text])) => Cast::Timestamp.apply(value(text)),
            Some((case @ ("lower" | "upper"), [text])) => match value(text) {
                Value::Text(text) if case == "lower" => Value::Text(text.to_lowercase()),
                Value::Text(text) => Value::Text(text.to_uppercase()),
                _ => Value::Unknown,
            },
            _ => Value::Unknown,
        },
    }
}

/// The expression of `SELECT expression`.
fn only_item(query: &ast::Query) -> Option<&Expr> {
    let ast::SetExpr::Select(select) = &*query.body else { return None };
    item_expr(select.projection.first().filter(|_| select.from.is_empty())?)
}

fn literal_value(literal: &ast::Value) -> Value {
    match literal {
        ast::Value::Number(digits, _) => {
            digits.replace('_', "").parse().map_or(Value::Unknown, |number| Value::Number {
                number,
                double: digits.contains(['e', 'E']),
            })
        }
        ast::Value::Boolean(truth) => Value::Text(truth.to_string()),
        other => other.clone().into_string().map_or(Value::Unknown, Value::Text),
    }
}

/// `time`, which `left` gives, plus or minus an interval.
fn shifted(time: f64, left: &Expr, op: &BinaryOperator, right: &Expr) -> Option<f64> {
    let sign = match op {
        BinaryOperator::Plus => 1,
        BinaryOperator::Minus => -1,
        _ => return None,
    };
    let Expr::Interval(ast::Interval { value: amount, leading_field, last_field: None, .. }) =
        right
    else {
        return None;
    };
    let amount = match value(amount) {
        Value::Text(text) => text,
        other => other.number()?.to_string(),
    };
    let field = leading_field.as_ref().map(ToString::to_string);
    let words = Vec::from_iter(amount.split_whitespace().chain(field.as_deref()));
    let [count, unit] = words[..] else { return None };
    let unit = Unit::named(unit)?;
    // Which month a zoned time is in depends on the engine's own zone.
    let has_zone =
        || ["tz", "zone"].iter().any(|word| left.to_string().to_lowercase().contains(word));
    if matches!(unit, Unit::Months(_)) && has_zone() {
        return None;
    }
    unit.add(time, count.parse::<i32>().ok()?.checked_mul(sign)?)
}

fn arithmetic(left: &Value, op: &BinaryOperator, right: &Value) -> Value {
    let (&Value::Number { number: a, double }, &Value::Number { number: b, double: also }) =
        (left, right)
    else {
        return Value::Unknown;
    };
    let number = match op {
        BinaryOperator::Plus => a + b,
        BinaryOperator::Minus => a - b,
        BinaryOperator::Multiply => a * b,
        BinaryOperator::Divide if b != 0.0 => a / b,
        _ => return Value::Unknown,
    };
    Value::Number { number, double: double || also || *op == BinaryOperator::Divide }
}

/// The box round a constant geometry. On the globe it is not `exact`, and distances are metres.
pub(super) fn region(expr: &Expr) -> Option<Region> {
    let on_globe = |region: Region| Region { exact: false, ..region };
    match expr {
        Expr::Nested(inner) => return region(inner),
        Expr::Cast { expr, data_type, .. } if Cast::to(data_type) == Cast::Geography => {
            return region(expr).map(on_globe);
        }
        Expr::Cast { expr, .. } => return region(expr),
        Expr::Subquery(query) => return region(only_item(query)?),
        Expr::Function(_) => {}
        _ => {
            let Value::Text(text) = value(expr) else { return None };
            return text_bounds(&text).map(|bounds| Region { bounds, exact: true });
        }
    }
    let (name, arguments) = call(expr)?;
    let number = |index: usize| value(arguments.get(index)?).number();
    let corners = |[a, b, c, d]: [f64; 4]| Region {
        bounds: [a.min(c), b.min(d), a.max(c), b.max(d)].into(),
        exact: true,
    };
    let found = match name.trim_start_matches("st_") {
        "makeenvelope" | "polygonfromenvelope" | "envelope" if arguments.len() >= 4 => {
            corners([number(0)?, number(1)?, number(2)?, number(3)?])
        }
        "point" | "makepoint" | "geogpoint" | "geompoint" | "makegeompoint" | "point2d"
            if arguments.len() >= 2 =>
        {
            corners([number(0)?, number(1)?, number(0)?, number(1)?])
        }
        "makebox2d" | "makeline" if arguments.len() == 2 => {
            let (a, b) = (region(arguments[0])?, region(arguments[1])?);
            Region { bounds: a.bounds.union(b.bounds), exact: a.exact && b.exact }
        }
        "buffer" | "expand" => {
            let grown = widened(region(arguments.first()?)?, number(1)?);
            // Mitred corners reach further than the distance.
            Region { exact: grown.exact && arguments.len() == 2, ..grown }
        }
        "setsrid"
        | "setcrs"
        | "envelope"
        | "extent"
        | "makevalid"
        | "polygon"
        | "point"
        | "box2d"
        | "geometry"
        | "geography"
        | "to_geometry"
        | "to_geography"
        | "to_spherical_geography" => region(arguments.first()?)?,
        other if other.contains("from") => region(arguments.first()?)?,
        _ => return None,
    };
    Some(if name.contains("geog") { on_globe(found) } else { found })
}

/// All that lies within a distance of the region.
pub(super) fn widened(region: Region, distance: f64) -> Region {
    let Bounds { xmin, ymin, xmax, ymax } = region.bounds;
    let distance = distance.max(0.0);
    let (dx, dy) = match region.exact {
        true => (distance, distance),
        false => {
            let dy = distance / METRES_A_DEGREE;
            (dy / (ymin.abs().max(ymax.abs()) + dy).min(89.9).to_radians().cos(), dy)
        }
    };
    Region { bounds: [xmin - dx, ymin - dy, xmax + dx, ymax + dy].into(), ..region }
}

/// Of WKT, GeoJSON or hex WKB.
fn text_bounds(text: &str) -> Option<Bounds> {
    let digits = text.trim_start_matches("\\x");
    if digits.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        let bytes = (0..digits.len() / 2).map(|at| u8::from_str_radix(&digits[2 * at..][..2], 16));
        return Wkb::parse(&bytes.collect::<Result<Vec<_>, _>>().ok()?)?.bounds(false);
    }
    let ends: &[char] = if text.contains('[') { &['[', ']'] } else { &['(', ')', ','] };
    let positions = text.split(ends).filter_map(|position| {
        let mut numbers =
            position.split([',', ' ', '\n', '\r', '\t']).filter(|part| !part.is_empty());
        let mut next = || numbers.next()?.parse::<f64>().ok().filter(|number| number.is_finite());
        let (x, y) = (next()?, next()?);
        Some(Bounds::from([x, y, x, y]))
    });
    positions.reduce(Bounds::union)
}
