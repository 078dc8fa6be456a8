//! How columns differ from those that they were widened from, in words.

use arrow_schema::DataType::*;

use super::column::{Column, Role};
use crate::sql_type;

fn member(column: &Column) -> Option<&str> {
    if let Role::Member(name) = &column.role { Some(name) } else { None }
}

/// A Feature's own member gives up its name to a property.
pub(crate) fn is_renamed(old: &Column, columns: &[Column]) -> bool {
    member(old).is_some()
        && columns.iter().any(|new| member(new) == member(old) && new.name() != old.name())
}

/// `parent` is the path of the struct that they are the members of, with its dot.
pub(crate) fn changes(
    parent: &str,
    columns: &[Column],
    earlier: &[Column],
    found: &mut Vec<String>,
) {
    let is_renamed = |old: &Column| is_renamed(old, columns);
    for column in columns {
        let path = format!("{parent}{}", column.name());
        let renamed = earlier.iter().find(|old| is_renamed(old) && member(old) == member(column));
        found.extend(renamed.map(|old| format!("{} becomes {path}", old.name())));
        let kept = || earlier.iter().find(|old| old.name() == column.name() && !is_renamed(old));
        match renamed.or_else(kept) {
            Some(old) => compare(&path, column, old, found),
            None => found.push(format!("{path} is new")),
        }
    }
}

/// The paths that have become text, and whose older values cannot be spelled as they first were.
pub(crate) fn respelled(
    parent: &str,
    columns: &[Column],
    earlier: &[Column],
    found: &mut Vec<String>,
) {
    for old in earlier {
        let Some(column) = columns.iter().find(|column| column.name() == old.name()) else {
            continue;
        };
        let path = format!("{parent}{}", old.name());
        let is_kept = is_plain(old)
            || (parent.is_empty() && old.children.is_empty() && old.padding().is_some());
        match (column.data_type(), old.data_type()) {
            (Struct(_), Struct(_)) => {
                respelled(&format!("{path}."), &column.children, &old.children, found)
            }
            (new, old) => {
                found.extend((new.is_string() && !old.is_string() && !is_kept).then_some(path))
            }
        }
    }
}

/// The first column or member that had values of another type, and is text now: its path, and that type.
pub(crate) fn turned_to_text(
    parent: Option<&str>,
    columns: &[Column],
    earlier: &[Column],
    is_meant: &dyn Fn(&str) -> bool,
) -> Option<(String, String)> {
    earlier.iter().filter(|old| !old.is_empty()).find_map(|old| {
        let is_item = earlier.len() == 1 && columns.len() == 1;
        let new = columns.iter().find(|new| is_item || new.name() == old.name())?;
        let path =
            parent.map_or(old.name().to_owned(), |parent| format!("{parent}.{}", old.name()));
        match new.data_type().is_string() && !super::forms::plain(old.data_type()).is_string() {
            _ if is_meant(&path) => None,
            true => Some((path, sql_type(old.to_field().data_type()))),
            false => turned_to_text(Some(&path), &new.children, &old.children, is_meant),
        }
    })
}

/// Whether all that it holds was written in its shortest form.
fn is_plain(column: &Column) -> bool {
    column.padding() == Some(0) && column.children.iter().all(is_plain)
}

fn compare(path: &str, column: &Column, old: &Column, found: &mut Vec<String>) {
    let fixed_size = |column: &Column| match column.data_type() {
        FixedSizeList(_, size) => Some(*size),
        _ => None,
    };
    let [new_type, old_type] = [column, old].map(|column| sql_type(column.to_field().data_type()));
    match (column.data_type(), old.data_type(), &column.children[..], &old.children[..]) {
        (Struct(_), Struct(_), members, earlier) => {
            changes(&format!("{path}."), members, earlier, found);
        }
        (Map(..), Map(..), [key, value], [old_key, old_value]) => {
            compare(&format!("{path}.key"), key, old_key, found);
            compare(&format!("{path}.value"), value, old_value, found);
        }
        (Struct(_), ..) | (_, Struct(_), ..) => found.push(format!("{path} becomes {new_type}")),
        (_, _, [item], [old_item]) if fixed_size(column) == fixed_size(old) => {
            compare(&format!("{path}[]"), item, old_item, found);
        }
        _ => found.extend((new_type != old_type).then(|| format!("{path} becomes {new_type}"))),
    }
    if column.field.is_nullable() && !old.field.is_nullable() {
        found.push(format!("{path} may be NULL"));
    }
}
