//! The columns in an expression, and what is done to them.

use std::ops::ControlFlow;

use sqlparser::ast::{AccessExpr, DateTimeField, Expr, Ident, Query, Subscript, Visit, Visitor};

use super::constant::{Cast, call, value};
use super::filter::{Path, Value, Wrap};
use super::syntax::lower;
use super::time::Unit;

/// One column, and the functions round it.
pub(super) struct Operand {
    pub(super) path: Path,
    /// The parts of its name as they are written.
    pub(super) written: Vec<String>,
    pub(super) wraps: Vec<Wrap>,
    pub(super) on_globe: bool,
}

/// The column that an expression is, with no function round it.
pub(super) fn plain(expr: &Expr) -> Option<Operand> {
    let named = |parts: &[Ident]| Operand {
        path: parts.iter().map(lower).collect(),
        written: parts.iter().map(Ident::to_string).collect(),
        wraps: Vec::new(),
        on_globe: false,
    };
    match expr {
        Expr::Identifier(name) if name.quote_style.is_none() && is_parameter(&name.value) => None,
        Expr::Identifier(name) => Some(named(std::slice::from_ref(name))),
        Expr::CompoundIdentifier(parts) => Some(named(parts)),
        Expr::Nested(inner) => plain(inner),
        Expr::CompoundFieldAccess { root, access_chain } => {
            let mut operand = plain(root)?;
            for access in access_chain {
                let member = match access {
                    AccessExpr::Dot(member) => plain(member)?,
                    AccessExpr::Subscript(Subscript::Index { index }) => {
                        let Value::Text(name) = value(index) else { return None };
                        operand.wraps = vec![Wrap::Subscript];
                        named(&[Ident::new(name)])
                    }
                    AccessExpr::Subscript(_) => return None,
                };
                operand.path.extend(member.path);
                operand.written.extend(member.written);
            }
            Some(operand)
        }
        Expr::Function(_) => {
            let (function, arguments) = call(expr)?;
            let ("struct_extract", &[parent, member]) = (function.as_str(), &arguments[..]) else {
                return None;
            };
            let (mut operand, Value::Text(name)) = (plain(parent)?, value(member)) else {
                return None;
            };
            let member = named(&[Ident::with_quote('"', name)]);
            operand.path.extend(member.path);
            operand.written.extend(member.written);
            Some(operand)
        }
        _ => None,
    }
}

fn is_unit(expr: &Expr) -> bool {
    matches!(expr, Expr::Identifier(name) if Unit::named(&name.value).is_some())
}

fn is_parameter(name: &str) -> bool {
    name.starts_with(['@', '$']) || name.to_lowercase().starts_with("current_")
}

/// The one column of an expression that has exactly one.
pub(super) fn operand(expr: &Expr) -> Option<Operand> {
    if let Some(found) = plain(expr) {
        return Some(found);
    }
    let count = |expr: &Expr| value(expr).number().filter(|n| *n >= 0.0).map(|n| n as usize);
    let substring = |from: Option<&Expr>, length: Option<&Expr>| {
        let skip = from.map_or(Some(0), |from| count(from)?.checked_sub(1));
        let take = length.map_or(Some(usize::MAX), count);
        skip.zip(take).map_or(Wrap::Other, |(skip, take)| Wrap::Substring(skip, take))
    };
    let (inner, wrap, on_globe) = match expr {
        Expr::Nested(inner) => return operand(inner),
        Expr::Cast { expr, data_type, .. } => {
            let cast = Cast::to(data_type);
            let wrap = match cast {
                Cast::Text => Wrap::ToText,
                Cast::Number | Cast::Double => Wrap::ToNumber,
                Cast::Date => Wrap::ToDate,
                Cast::Geometry | Cast::Geography => Wrap::Decode,
                Cast::Timestamp | Cast::Other => Wrap::Other,
            };
            (&**expr, wrap, cast == Cast::Geography)
        }
        Expr::Trim { expr, trim_where: None, trim_what: None, trim_characters: None } => {
            (&**expr, Wrap::Trim, false)
        }
        Expr::Substring { expr, substring_from, substring_for, .. } => {
            (&**expr, substring(substring_from.as_deref(), substring_for.as_deref()), false)
        }
        Expr::Extract { field: DateTimeField::Year, expr, .. } => (&**expr, Wrap::Year, false),
        _ => {
            let Some((name, arguments)) = call(expr) else { return under_anything(expr) };
            let is = |expr: &Expr, unit: &str| matches!(value(expr), Value::Text(text) if text.eq_ignore_ascii_case(unit));
            let (inner, wrap) = match (name.as_str(), &arguments[..]) {
                ("lower" | "lcase", &[inner]) => (inner, Wrap::Lower),
                ("upper" | "ucase", &[inner]) => (inner, Wrap::Upper),
                ("left", &[inner, length]) => (inner, substring(None, Some(length))),
                ("date" | "to_date", &[inner]) => (inner, Wrap::ToDate),
                ("date_trunc" | "datetrunc", &[unit, inner]) => match value(unit) {
                    Value::Text(unit) => {
                        (inner, Unit::named(&unit).map_or(Wrap::Other, Wrap::Truncate))
                    }
                    _ => return under_anything(expr),
                },
                ("year", &[inner]) => (inner, Wrap::Year),
                ("date_part", &[unit, inner]) if is(unit, "year") => (inner, Wrap::Year),
                ("st_x" | "st_xmin" | "st_xmax", &[inner]) => (inner, Wrap::Ordinate(0)),
                ("st_y" | "st_ymin" | "st_ymax", &[inner]) => (inner, Wrap::Ordinate(1)),
                (name, &[inner, ..]) if decodes(name) => (inner, Wrap::Decode),
                _ => return under_anything(expr),
            };
            (inner, wrap, name.contains("geog"))
        }
    };
    let mut found = operand(inner)?;
    found.wraps.push(wrap);
    found.on_globe |= on_globe;
    Some(found)
}

fn decodes(function: &str) -> bool {
    ["wkb", "frombinary", "st_setsrid", "st_setcrs", "to_geometry", "geography"]
        .iter()
        .any(|ending| function.ends_with(ending) && !function.starts_with("st_as"))
}

fn under_anything(expr: &Expr) -> Option<Operand> {
    const AGGREGATES: [&str; 7] = ["any_value", "avg", "count", "first", "max", "min", "sum"];
    if call(expr).is_some_and(|(name, _)| AGGREGATES.contains(&name.as_str())) {
        return None;
    }
    let mut paths = Mentions::of(expr, &mut |_| {}).paths;
    paths.dedup();
    let path = paths.pop().filter(|_| paths.is_empty())?;
    Some(Operand { written: path.clone(), path, wraps: vec![Wrap::Other], on_globe: false })
}

pub(super) fn is_constant(expr: &Expr) -> bool {
    matches!(expr, Expr::Value(_)) || Mentions::of(expr, &mut |_| {}).paths.is_empty()
}

/// What part of a query refers to.
#[derive(Default)]
pub(super) struct Mentions {
    pub(super) paths: Vec<Path>,
    /// The qualified names in its subqueries, which may be this query's columns.
    pub(super) in_subqueries: Vec<Path>,
    pub(super) has_window_function: bool,
    /// Whether it uses DuckDB's `COLUMNS`, which may be any of them.
    pub(super) has_any_column: bool,
}

struct Collector<'a> {
    found: &'a mut Mentions,
    on_subquery: &'a mut dyn FnMut(&Query),
    subqueries: usize,
    /// How deep the walk is inside a column's own name.
    inside_name: usize,
    /// The names ahead that are no columns: members of a value, and units of time.
    other_names: Vec<*const Expr>,
}

impl Mentions {
    pub(super) fn of(node: &impl Visit, on_subquery: &mut dyn FnMut(&Query)) -> Self {
        let mut found = Self::default();
        found.add(node, on_subquery);
        found
    }

    pub(super) fn add(&mut self, node: &impl Visit, on_subquery: &mut dyn FnMut(&Query)) {
        let _ = node.visit(&mut Collector {
            found: self,
            on_subquery,
            subqueries: 0,
            inside_name: 0,
            other_names: Vec::new(),
        });
    }
}

impl Visitor for Collector<'_> {
    type Break = ();

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        if self.subqueries == 0 {
            (self.on_subquery)(query);
        }
        self.subqueries += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &Query) -> ControlFlow<()> {
        self.subqueries -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        if self.inside_name > 0 {
            self.inside_name += 1;
        } else if let Some(at) = self.other_names.iter().position(|name| std::ptr::eq(*name, expr))
        {
            self.other_names.swap_remove(at);
            self.inside_name = 1;
        } else if let Some(Operand { path, .. }) = plain(expr) {
            self.inside_name = 1;
            match self.subqueries {
                0 => self.found.paths.push(path),
                _ => self.found.in_subqueries.extend((path.len() > 1).then_some(path)),
            }
        } else if let Expr::CompoundFieldAccess { access_chain, .. } = expr {
            self.other_names.extend(access_chain.iter().filter_map(|access| match access {
                AccessExpr::Dot(member @ Expr::Identifier(_)) => Some(std::ptr::from_ref(member)),
                _ => None,
            }));
        } else if let (Expr::Function(function), 0) = (expr, self.subqueries) {
            let of_time =
                call(expr).filter(|(name, _)| name.contains("date") || name.contains("time"));
            let arguments = of_time.into_iter().flat_map(|(_, arguments)| arguments);
            self.other_names
                .extend(arguments.filter(|argument| is_unit(argument)).map(std::ptr::from_ref));
            self.found.has_window_function |= function.over.is_some();
            self.found.has_any_column |= call(expr).is_some_and(|(name, _)| name == "columns");
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, _: &Expr) -> ControlFlow<()> {
        self.inside_name = self.inside_name.saturating_sub(1);
        ControlFlow::Continue(())
    }
}
