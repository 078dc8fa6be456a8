//! Names and expressions, as the parser's tree holds them.

use sqlparser::ast::{Expr, Ident, ObjectName, SelectItem};

use super::filter::Path;

pub(super) fn lower(name: &Ident) -> String {
    name.value.to_lowercase()
}

pub(super) fn dotted(name: &ObjectName) -> Path {
    let parts = name.0.iter().filter_map(|part| part.as_ident());
    parts.flat_map(|part| Vec::from_iter(lower(part).split('.').map(str::to_owned))).collect()
}

pub(super) fn item_expr(item: &SelectItem) -> Option<&Expr> {
    match item {
        SelectItem::UnnamedExpr(expr)
        | SelectItem::ExprWithAlias { expr, .. }
        | SelectItem::ExprWithAliases { expr, .. } => Some(expr),
        _ => None,
    }
}
