//! The tables and subqueries that one SELECT reads, and which of them a name belongs to.

use std::collections::HashMap;

use sqlparser::ast::{
    Cte, Expr, JoinConstraint, JoinOperator, Query, SelectItem, SetExpr, TableAlias, TableFactor,
    TableWithJoins,
};

use super::constant::{argument, value};
use super::filter::{Path, TableName, Value};
use super::operand::plain;
use super::syntax::{dotted, lower};

/// The views that a log has defined, by their names in lower case.
pub(super) type Views = HashMap<String, Query>;

/// The common table expressions that a query can see.
#[derive(Clone, Copy, Default)]
pub(super) struct Scope<'a> {
    pub(super) ctes: &'a [Cte],
    /// The one being defined, where it may name itself.
    pub(super) recursing: Option<&'a Cte>,
    pub(super) is_recursive: bool,
    pub(super) outer: Option<&'a Scope<'a>>,
}

pub(super) enum Source<'a> {
    Table(TableName),
    /// With the names that its columns are given from outside, and its name if it is a view.
    Query {
        query: &'a Query,
        scope: Scope<'a>,
        renamed: Vec<String>,
        view: Option<TableName>,
    },
    /// Rows that the query generates, and reads from no table.
    Generated,
}

pub(super) struct Relation<'a> {
    pub(super) name: String,
    pub(super) source: Source<'a>,
    /// The names of its columns, where the query shows them all.
    columns: Option<Vec<String>>,
    /// The join conditions that its rows must meet.
    pub(super) conditions: Vec<&'a Expr>,
    /// Whether an outer join may fill its columns with nulls.
    pub(super) is_optional: bool,
}

pub(super) struct Relations<'a> {
    pub(super) all: Vec<Relation<'a>>,
    /// Expressions that read columns: join conditions, and the arguments of table functions.
    pub(super) expressions: Vec<&'a Expr>,
    pub(super) shared: Vec<Path>,
    scope: Scope<'a>,
    views: &'a Views,
    /// The views that are being expanded, whose names now mean tables.
    open_views: &'a [TableName],
}

pub(super) fn item_name(item: &SelectItem) -> Option<String> {
    match item {
        SelectItem::ExprWithAlias { alias, .. } => Some(lower(alias)),
        SelectItem::UnnamedExpr(expr) => {
            Some(plain(expr).and_then(|mut column| column.path.pop()).unwrap_or_default())
        }
        _ => None,
    }
}

/// The names of a query's columns in order, unless a `*` hides some.
pub(super) fn outputs(body: &SetExpr) -> Option<Vec<String>> {
    match body {
        SetExpr::Select(select) if select.projection.is_empty() => None,
        SetExpr::Select(select) => select.projection.iter().map(item_name).collect(),
        SetExpr::Query(query) => outputs(&query.body),
        SetExpr::SetOperation { left, .. } => outputs(left),
        _ => None,
    }
}

/// The first file's path, with `*` for the value of each key that the others do not share.
fn shared_path(files: &[Expr]) -> Option<String> {
    let paths = Vec::from_iter(files.iter().map(value));
    let Value::Text(first) = paths.first()? else { return None };
    let is_shared = |part: &str| {
        let has_it = |path: &Value| matches!(path, Value::Text(path) if path.split('/').any(|own| own == part));
        paths.iter().all(has_it)
    };
    let parts = first.split('/').map(|part| match part.split_once('=') {
        Some((key, _)) if !is_shared(part) => format!("{key}=*"),
        _ => part.to_owned(),
    });
    Some(Vec::from_iter(parts).join("/"))
}

fn column_names(alias: Option<&TableAlias>) -> Vec<String> {
    alias.iter().flat_map(|alias| &alias.columns).map(|column| lower(&column.name)).collect()
}

impl<'a> Relations<'a> {
    pub(super) fn new(
        from: &'a [TableWithJoins],
        scope: Scope<'a>,
        views: &'a Views,
        open_views: &'a [TableName],
    ) -> Self {
        let (all, expressions, shared) = Default::default();
        let mut relations = Self { all, expressions, shared, scope, views, open_views };
        from.iter().for_each(|joined| relations.add_joined(joined));
        relations
    }

    fn add_joined(&mut self, joined: &'a TableWithJoins) {
        use JoinOperator::*;
        let first = self.all.len();
        self.add(&joined.relation);
        for join in &joined.joins {
            let middle = self.all.len();
            self.add(&join.relation);
            // A side that the join keeps whole is not narrowed by its condition.
            let (constraint, keeps) = match &join.join_operator {
                Join(on) | Inner(on) | CrossJoin(on) | Semi(on) | LeftSemi(on) | RightSemi(on)
                | StraightJoin(on) => (on, [false, false]),
                Left(on)
                | LeftOuter(on)
                | Anti(on)
                | LeftAnti(on)
                | AsOf { constraint: on, .. } => (on, [true, false]),
                Right(on) | RightOuter(on) | RightAnti(on) => (on, [false, true]),
                FullOuter(on) => (on, [true, true]),
                _ => continue,
            };
            let condition =
                if let JoinConstraint::On(expr) = constraint { Some(expr) } else { None };
            if let JoinConstraint::Using(names) = constraint {
                self.shared.extend(names.iter().map(dotted));
            }
            self.expressions.extend(condition);
            for (index, relation) in self.all.iter_mut().enumerate().skip(first) {
                let side = usize::from(index >= middle);
                relation.conditions.extend(condition.filter(|_| !keeps[side]));
                relation.is_optional |= keeps[1 - side];
            }
        }
    }

    fn add(&mut self, factor: &'a TableFactor) {
        let (mut name, mut source) = (String::new(), Source::Generated);
        let alias = match factor {
            TableFactor::Table { name: written, alias, args: None, .. } => {
                let path = dotted(written);
                name = path.last().cloned().unwrap_or_default();
                let file = written.0.last().and_then(|part| part.as_ident()).filter(|part| {
                    part.quote_style == Some('\'')
                        || part.value.contains('/')
                        || part.value.ends_with(".parquet")
                });
                source = match file {
                    Some(file) => Source::Table(TableName::Location(file.value.clone())),
                    None => self.look_up(path),
                };
                alias
            }
            TableFactor::Table { name: function, alias, args: Some(arguments), .. } => {
                name = dotted(function).pop().unwrap_or_default();
                let mut arguments = arguments.args.iter().filter_map(argument);
                if name.contains("parquet") || name.ends_with("_scan") || name == "read_files" {
                    let files = match arguments.next() {
                        Some(Expr::Array(files)) => &files.elem[..],
                        one => one.map_or(&[][..], std::slice::from_ref),
                    };
                    let path = shared_path(files).unwrap_or_else(|| name.clone());
                    source = Source::Table(TableName::Location(path));
                } else if matches!(name.as_str(), "identifier" | "query_table") {
                    let table = match arguments.next().map(value) {
                        Some(Value::Text(table)) => table,
                        _ => name,
                    };
                    let path = Vec::from_iter(table.to_lowercase().split('.').map(str::to_owned));
                    name = path.last().cloned().unwrap_or_default();
                    source = self.look_up(path);
                } else {
                    self.expressions.extend(arguments);
                }
                alias
            }
            TableFactor::Derived { subquery, alias, .. } => {
                let (scope, renamed) = (self.scope, Vec::new());
                source = Source::Query { query: subquery, scope, renamed, view: None };
                alias
            }
            TableFactor::NestedJoin { table_with_joins, .. } => {
                return self.add_joined(table_with_joins);
            }
            TableFactor::Pivot { table, .. }
            | TableFactor::Unpivot { table, .. }
            | TableFactor::MatchRecognize { table, .. } => return self.add(table),
            TableFactor::UNNEST { array_exprs, alias, .. } => {
                self.expressions.extend(array_exprs);
                alias
            }
            TableFactor::Function { args, alias, .. } => {
                self.expressions.extend(args.iter().filter_map(argument));
                alias
            }
            _ => &None,
        };
        let given = column_names(alias.as_ref());
        let columns = match &mut source {
            Source::Table(_) => None,
            Source::Generated => Some(given),
            Source::Query { query, renamed, .. } => {
                if !given.is_empty() {
                    *renamed = given;
                }
                let own = outputs(&query.body);
                own.map(|own| {
                    renamed.iter().chain(own.iter().skip(renamed.len())).cloned().collect()
                })
            }
        };
        let name = alias.as_ref().map_or(name, |alias| lower(&alias.name));
        self.all.push(Relation {
            name,
            source,
            columns,
            conditions: Vec::new(),
            is_optional: false,
        });
    }

    fn look_up(&self, path: Path) -> Source<'a> {
        let is_it = |cte: &Cte| path.len() == 1 && lower(&cte.alias.name) == path[0];
        let mut next = Some(self.scope);
        while let Some(scope) = next {
            if scope.recursing.is_some_and(is_it) {
                return Source::Generated;
            }
            if let Some(index) = scope.ctes.iter().rposition(is_it) {
                let cte = &scope.ctes[index];
                let recursing = scope.is_recursive.then_some(cte);
                return Source::Query {
                    query: &cte.query,
                    scope: Scope { ctes: &scope.ctes[..index], recursing, ..scope },
                    renamed: column_names(Some(&cte.alias)),
                    view: None,
                };
            }
            next = scope.outer.copied();
        }
        let is_catalogue = path.iter().any(|part| {
            part.starts_with("pg_") || part.starts_with("duckdb_") || part == "information_schema"
        });
        let view = path.last().and_then(|name| self.views.get(name));
        let name = TableName::Dotted(path);
        match view.filter(|_| !self.open_views.contains(&name)) {
            Some(query) => Source::Query {
                query,
                scope: Scope::default(),
                renamed: Vec::new(),
                view: Some(name),
            },
            None if is_catalogue => Source::Generated,
            None => Source::Table(name),
        }
    }

    /// The relation that a name starts with, and how many parts of the name say so.
    pub(super) fn qualifier(&self, path: &[String]) -> Option<(usize, usize)> {
        let before_column = path.iter().take(3.min(path.len().saturating_sub(1)));
        before_column.zip(1..).find_map(|(part, length)| {
            Some((self.all.iter().position(|relation| relation.name == *part)?, length))
        })
    }

    /// The column of a relation that a name may mean. Without the tables' schemas, a bare name in
    /// a join may belong to any table.
    pub(super) fn column_of<'p>(&self, index: usize, path: &'p [String]) -> Option<&'p [String]> {
        if let Some((owner, length)) = self.qualifier(path) {
            return (owner == index).then(|| &path[length..]);
        }
        let shows = |relation: &Relation<'_>| {
            relation
                .columns
                .as_ref()
                .map(|names| path.first().is_some_and(|name| names.contains(name)))
        };
        let elsewhere = || self.all.iter().any(|other| shows(other) == Some(true));
        shows(&self.all[index]).unwrap_or_else(|| !elsewhere()).then_some(path)
    }
}
