//! A table's column has one kind of edges, but its files may differ. No row may change its ground by that.

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;

use crate::{Edges, GeometryColumn, Wkb};

/// Checks the values of a file's column `own`, which the table has as `shared`. `offset` rows come before them.
pub(super) fn check(
    own: &GeometryColumn,
    shared: &GeometryColumn,
    values: &ArrayRef,
    offset: u64,
) -> Result<(), String> {
    let (from, to) = (own.edges(), shared.edges());
    let Some(values) = values.as_binary_opt::<i32>().filter(|_| from != to) else { return Ok(()) };
    let differs = |bytes: Option<&[u8]>| {
        bytes.and_then(Wkb::parse).is_some_and(|wkb| !from.agrees_with(to, &wkb))
    };
    let Some(row) = values.iter().position(differs) else { return Ok(()) };
    let (row, name, other) = (offset + row as u64 + 1, own.edges_name(), shared.edges_name());
    let cause = match name == other {
        true => {
            "only some of the files have an `orientation`, which says what side of a ring is inside"
                .to_owned()
        }
        false => {
            format!("its edges are {name}, and those of the lake or of other inputs are {other}")
        }
    };
    let remedy = match to {
        Edges::Planar => "this file",
        Edges::Curved { .. } => "the lake and all inputs, and write a new lake",
    };
    Err(format!(
        "row {row} would become another shape, since {cause}. For planar edges, run `geoshard normalize` on {remedy}"
    ))
}
