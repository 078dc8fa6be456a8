//! Puts the constants of a one-row subquery, such as `WITH area AS (SELECT ST_Point(1, 2) AS spot)`,
//! in the place of its columns. What looks like a join with it is then a filter.

use sqlparser::ast::{Expr, FunctionArg, FunctionArgExpr, FunctionArguments, SetExpr};

use super::operand::{is_constant, plain};
use super::relations::{Relations, Source, item_name};
use super::syntax::item_expr;

impl Relations<'_> {
    /// `None` if no relation is such a subquery.
    pub(super) fn inlined(&self, expr: &Expr) -> Option<Expr> {
        (0..self.all.len()).any(|index| self.constants(index).is_some()).then(|| {
            let mut copy = expr.clone();
            self.inline(&mut copy);
            copy
        })
    }

    fn constants(&self, index: usize) -> Option<impl Iterator<Item = (String, &Expr)>> {
        let Source::Query { query, renamed, .. } = &self.all[index].source else { return None };
        let SetExpr::Select(select) = &*query.body else { return None };
        let items = select.projection.iter().enumerate().filter_map(|(at, item)| {
            let name = renamed.get(at).cloned().or_else(|| item_name(item))?;
            Some((name, item_expr(item).filter(|expr| is_constant(expr))?))
        });
        select.from.is_empty().then_some(items)
    }

    fn inline(&self, expr: &mut Expr) {
        let constant = plain(expr).and_then(|column| {
            (0..self.all.len()).find_map(|index| {
                let path = self.column_of(index, &column.path)?;
                self.constants(index)?.find(|(name, _)| path == [name.as_str()])
            })
        });
        if let Some((_, constant)) = constant {
            return *expr = constant.clone();
        }
        match expr {
            Expr::Nested(inner) | Expr::Cast { expr: inner, .. } => self.inline(inner),
            Expr::BinaryOp { left, right, .. } => {
                [left, right].into_iter().for_each(|side| self.inline(side));
            }
            Expr::Between { low, high, .. } => {
                [low, high].into_iter().for_each(|end| self.inline(end))
            }
            Expr::Function(function) => {
                let FunctionArguments::List(list) = &mut function.args else { return };
                for argument in &mut list.args {
                    if let FunctionArg::Unnamed(FunctionArgExpr::Expr(inner)) = argument {
                        self.inline(inner);
                    }
                }
            }
            _ => {}
        }
    }
}
