//! Pushes what a query wants down through its subqueries to the tables, as an engine would.

use sqlparser::ast::{
    Distinct, ExcludeSelectItem, Expr, GroupByExpr, LimitClause, OrderBy, Query, Select,
    SelectItem, SelectItemQualifiedWildcardKind, SetExpr, SetOperator, SetQuantifier,
    WildcardAdditionalOptions,
};

use super::constant::value;
use super::filter::{Atom, Columns, Filter, Path, Scan, TableName, Test};
use super::operand::{Mentions, operand, plain};
use super::predicate::filter;
use super::relations::{Relations, Scope, Source, Views, item_name, outputs};
use super::syntax::{dotted, item_expr, lower};

/// Subqueries that name each other twice can multiply without end.
const MOST_SELECTS: usize = 1000;

/// What the query outside wants of a query's rows, by the names of its columns.
#[derive(Clone, Default)]
struct Demand {
    columns: Columns,
    filter: Filter,
    limit: Option<u64>,
}

struct Walk<'v> {
    views: &'v Views,
    open_views: Vec<TableName>,
    scans: Vec<Scan>,
    selects: usize,
    fault: Option<String>,
}

pub(super) fn of(query: &Query, views: &Views) -> Result<Vec<Scan>, String> {
    let mut walk =
        Walk { views, open_views: Vec::new(), scans: Vec::new(), selects: 0, fault: None };
    walk.query(query, Scope::default(), Demand::all());
    walk.fault.map_or(Ok(walk.scans), Err)
}

impl Demand {
    fn all() -> Self {
        Self { columns: Columns::all(), ..Self::default() }
    }

    /// The same for columns that are matched by position. With either list unknown, names must do.
    fn renamed(self, from: Option<Vec<String>>, to: Option<Vec<String>>) -> Self {
        let Some((from, to)) = from.zip(to).filter(|(from, to)| from != to) else { return self };
        let rename = |path: &Path| {
            let name = from.iter().zip(&to).find(|(from, _)| **from == path[0]);
            [&[name.map_or(&path[0], |(_, to)| to).clone()], &path[1..]].concat()
        };
        let filter = self
            .filter
            .map(&|atom| Some(Atom { column: rename(&atom.column), origin: None, ..atom.clone() }));
        let named = self.columns.named.iter().map(rename).collect();
        Self { columns: Columns { named, ..self.columns }, filter, limit: self.limit }
    }
}

impl Walk<'_> {
    fn query(&mut self, query: &Query, outer: Scope<'_>, mut demand: Demand) {
        if !query.pipe_operators.is_empty() {
            self.fault = Some("pipe syntax is not supported".to_owned());
        }
        let scope = query.with.as_ref().map_or(outer, |with| Scope {
            ctes: &with.cte_tables,
            recursing: None,
            is_recursive: with.recursive,
            outer: Some(&outer),
        });
        if query.limit_clause.is_some() || query.fetch.is_some() {
            demand.filter = Filter::Any;
            demand.limit = match &query.limit_clause {
                Some(LimitClause::LimitOffset { limit: Some(limit), offset: None, .. }) => {
                    value(limit).number().map(|rows| rows as u64)
                }
                _ => None,
            };
        }
        demand.limit = demand.limit.filter(|_| query.order_by.is_none());
        self.body(&query.body, query.order_by.as_ref(), scope, demand);
    }

    fn body(
        &mut self,
        body: &SetExpr,
        order: Option<&OrderBy>,
        scope: Scope<'_>,
        mut demand: Demand,
    ) {
        self.selects += 1;
        if self.selects > MOST_SELECTS {
            self.fault = Some(format!("it is over the limit of {MOST_SELECTS} subqueries"));
            return;
        }
        match body {
            SetExpr::Select(select) => self.select(select, order, scope, demand),
            SetExpr::Query(query) => self.query(query, scope, demand),
            SetExpr::SetOperation { left, op, set_quantifier, right } => {
                use SetQuantifier::{All, AllByName, ByName, DistinctByName};
                if *op != SetOperator::Union || !matches!(set_quantifier, All | AllByName) {
                    (demand.columns, demand.limit) = (Columns::all(), None);
                }
                let by_name = matches!(set_quantifier, AllByName | ByName | DistinctByName);
                let names = outputs(left).filter(|_| !by_name);
                self.body(left, None, scope, demand.clone());
                self.body(right, None, scope, demand.renamed(names, outputs(right)));
            }
            SetExpr::Table(table) => {
                let parts = table.schema_name.iter().chain(&table.table_name).map(lower);
                self.scan(TableName::Dotted(parts.collect()), demand);
            }
            _ => {}
        }
    }

    fn scan(&mut self, name: TableName, demand: Demand) {
        let path_keys = match &name {
            TableName::Location(path) => {
                let keys = path.split('/').filter_map(|part| part.split_once('='));
                let fixed = keys.filter(|(_, value)| !value.contains(['*', '?', '[', '{']));
                fixed.map(|(key, value)| (key.to_lowercase(), value.to_owned())).collect()
            }
            TableName::Dotted(_) => Vec::new(),
        };
        let Demand { columns, filter, limit } = demand;
        let names = self.open_views.iter().cloned().chain([name]).collect();
        self.scans.push(Scan { names, columns, filter, path_keys, limit });
    }

    fn select(
        &mut self,
        select: &Select,
        order: Option<&OrderBy>,
        scope: Scope<'_>,
        demand: Demand,
    ) {
        let open_views = self.open_views.clone();
        let relations = Relations::new(&select.from, scope, self.views, &open_views);
        let mut on_subquery = |query: &Query| self.query(query, scope, Demand::all());
        let (mentions, stars) =
            wanted(select, order, &relations, &demand.columns, &mut on_subquery);

        let sees_other_rows = select.qualify.is_some()
            || select.top.is_some()
            || matches!(select.distinct, Some(Distinct::On(_)))
            || Mentions::of(&select.projection, &mut |_| {}).has_window_function;
        let filter_of =
            |expr: &Expr| filter(relations.inlined(expr).as_ref().unwrap_or(expr), false);
        let inherited = match sees_other_rows {
            true => Filter::Any,
            false => demand.filter.map(&|atom| through_projection(select, atom)),
        };
        let own = [&select.selection, &select.prewhere, &select.having].into_iter().flatten();
        let own = Filter::all(own.map(filter_of));
        let has_alias = |item: &SelectItem| matches!(item, SelectItem::ExprWithAlias { .. });
        let own = match select.projection.iter().any(has_alias) {
            true => own.map(&|atom| Some(through_alias(select, atom))),
            false => own,
        };
        let all = Filter::all([inherited, own]);
        // With a bare column and no GROUP BY, nothing is aggregated.
        let is_bare = |item: &SelectItem| item_expr(item).is_none_or(|expr| plain(expr).is_some());
        let limit = demand.limit.filter(|_| {
            (select.projection.is_empty() || select.projection.iter().any(is_bare))
                && !(sees_other_rows || is_grouped(select) || relations.all.len() > 1)
                && select.selection.as_ref().is_none_or(|_| !matches!(all, Filter::Any))
        });

        for (index, relation) in relations.all.iter().enumerate() {
            let joined = relation.conditions.iter().copied().map(filter_of);
            let own_atom = |atom: &Atom| {
                let column = relations.column_of(index, &atom.column)?.to_vec();
                let finds_unmatched = relation.is_optional && matches!(atom.test, Test::Null);
                // A rewrite could not say which table of a join its own columns are of.
                let is_clear =
                    relations.all.len() == 1 || relations.qualifier(&atom.column).is_some();
                let origin = atom.origin.clone().filter(|_| is_clear);
                (!finds_unmatched).then(|| Atom { column, origin, ..atom.clone() })
            };
            let filter = Filter::all([all.map(&own_atom), Filter::all(joined).map(&own_atom)]);

            let correlated =
                mentions.in_subqueries.iter().filter(|path| relations.qualifier(path).is_some());
            let named = mentions.paths.iter().chain(correlated);
            let named = named.filter_map(|path| Some(relations.column_of(index, path)?.to_vec()));
            let mut columns = Columns { named: named.collect(), all_but: None };
            columns.named.extend(relations.shared.iter().cloned());
            let starred =
                stars.iter().filter(|(of, _)| of.as_ref().is_none_or(|of| *of == relation.name));
            starred.for_each(|(_, left_out)| columns.add_all_but(left_out));
            if mentions.has_any_column {
                columns.add_all_but(&[]);
            }

            let demand = Demand { columns, filter, limit };
            match &relation.source {
                Source::Table(name) => self.scan(name.clone(), demand),
                Source::Query { query, scope, renamed, view } => {
                    let given = Some(renamed.clone()).filter(|names| !names.is_empty());
                    self.open_views.extend(view.clone());
                    self.query(query, *scope, demand.renamed(given, outputs(&query.body)));
                    self.open_views.truncate(open_views.len());
                }
                Source::Generated => {}
            }
        }
    }
}

/// A `*`: the relation that it names, if any, and the columns that it leaves out.
type Star = (Option<String>, Vec<String>);

/// The columns that a SELECT reads to give those of `demand`.
fn wanted(
    select: &Select,
    order: Option<&OrderBy>,
    relations: &Relations<'_>,
    demand: &Columns,
    on_subquery: &mut dyn FnMut(&Query),
) -> (Mentions, Vec<Star>) {
    let mut found = Mentions::default();
    for expr in [&select.selection, &select.prewhere, &select.having, &select.qualify] {
        found.add(expr, on_subquery);
    }
    relations.expressions.iter().for_each(|expr| found.add(*expr, on_subquery));
    order.iter().for_each(|order| found.add(*order, on_subquery));
    found.add(&select.group_by, on_subquery);
    found.add(&select.distinct, on_subquery);
    found.add(&select.named_window, on_subquery);
    found.add(&select.lateral_views, on_subquery);

    // ORDER BY and its kin may name an item by its alias.
    let aliased: Vec<String> = found.paths.iter().map(|path| path[0].clone()).collect();
    let (mut stars, needs_every_item) = (Vec::new(), is_grouped(select));
    let mut add_star = |of: Option<String>, mut left_out: Vec<String>, found: &mut Mentions| {
        let passed = demand.named.iter().filter(|path| !left_out.contains(&path[0]));
        found.paths.extend(passed.map(|path| of.iter().chain(path).cloned().collect()));
        if demand.all_but.is_some() || needs_every_item {
            left_out.extend(demand.all_but.iter().flatten().cloned());
            stars.push((of, left_out));
        }
    };
    if select.projection.is_empty() {
        add_star(None, Vec::new(), &mut found);
    }
    for item in &select.projection {
        if let Some((of, options)) = star(item) {
            found.add(&options.opt_replace, on_subquery);
            match of {
                Some(path)
                    if !relations.all.iter().any(|other| Some(&other.name) == path.last()) =>
                {
                    found.paths.push(path);
                }
                _ => add_star(of.and_then(|mut path| path.pop()), left_out(options), &mut found),
            }
            continue;
        }
        let name = item_name(item).unwrap_or_default();
        let asked = Vec::from_iter(demand.named.iter().filter(|path| path[0] == name));
        let whole = needs_every_item || demand.has_all_of(&name) || aliased.contains(&name);
        match item_expr(item).and_then(plain) {
            Some(column) if !whole => {
                found
                    .paths
                    .extend(asked.iter().map(|path| [&column.path[..], &path[1..]].concat()));
            }
            _ if whole || name.is_empty() || !asked.is_empty() => found.add(item, on_subquery),
            _ => {}
        }
    }
    (found, stars)
}

fn is_grouped(select: &Select) -> bool {
    matches!(select.distinct, Some(Distinct::Distinct))
        || !matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty())
}

fn star(item: &SelectItem) -> Option<(Option<Path>, &WildcardAdditionalOptions)> {
    match item {
        SelectItem::Wildcard(options) => Some((None, options)),
        SelectItem::QualifiedWildcard(
            SelectItemQualifiedWildcardKind::ObjectName(name),
            options,
        ) => Some((Some(dotted(name)), options)),
        _ => None,
    }
}

/// The columns that a `*` does not pass on as they are.
fn left_out(options: &WildcardAdditionalOptions) -> Vec<String> {
    let excluded = match &options.opt_exclude {
        Some(ExcludeSelectItem::Single(name)) => std::slice::from_ref(name),
        Some(ExcludeSelectItem::Multiple(names)) => names,
        None => &[],
    };
    let except = options.opt_except.iter();
    let except =
        except.flat_map(|list| [&list.first_element].into_iter().chain(&list.additional_elements));
    let replaced = options.opt_replace.iter().flat_map(|list| &list.items);
    let others = except.chain(replaced.map(|item| &item.column_name)).map(lower);
    excluded.iter().filter_map(|name| dotted(name).pop()).chain(others).collect()
}

/// An atom on a query's column, as one on the column that it comes from.
fn through_projection(select: &Select, atom: &Atom) -> Option<Atom> {
    let name = &atom.column[0];
    if let Some(item) = select.projection.iter().find(|item| item_name(item).as_ref() == Some(name))
    {
        let inner = operand(item_expr(item)?)?;
        let column = [&inner.path[..], &atom.column[1..]].concat();
        let wraps = [inner.wraps, atom.wraps.clone()].concat();
        return Some(Atom { column, wraps, origin: None, ..atom.clone() });
    }
    if select.projection.is_empty() {
        return Some(atom.clone());
    }
    let mut stars = select.projection.iter().filter_map(star);
    let (of, options) = stars.find(|(_, options)| !left_out(options).contains(name))?;
    let of = of.filter(|_| stars.next().is_none()).unwrap_or_default();
    let origin = atom.origin.clone().filter(|_| left_out(options).is_empty());
    Some(Atom { column: [of, atom.column.clone()].concat(), origin, ..atom.clone() })
}

/// DuckDB and Snowflake let WHERE use the alias of a column.
fn through_alias(select: &Select, atom: &Atom) -> Atom {
    let is_alias = select.projection.iter().any(|item| match item {
        SelectItem::ExprWithAlias { expr, alias } if lower(alias) == atom.column[0] => {
            plain(expr).is_some_and(|column| column.path != atom.column)
        }
        _ => false,
    });
    is_alias.then(|| through_projection(select, atom)).flatten().unwrap_or_else(|| atom.clone())
}
