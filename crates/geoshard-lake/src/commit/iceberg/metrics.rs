//! What a manifest says of a new file, from its footer: enough to rule it out unread.

use std::collections::HashMap;

use geoshard_io::iceberg::{Datum, Field};
use geoshard_io::{Bounds, Footer};
use parquet::file::statistics::Statistics;

use super::columns::data_type_of;
use super::value::{Value, hull};
use crate::LakeError;
use crate::error::Result;
use crate::manifest::DataFile;

/// The least and the greatest value of each column, by its id.
pub(super) type Extremes = HashMap<i32, [Value; 2]>;

const MAPS: [&str; 6] = [
    "column_sizes",
    "value_counts",
    "null_value_counts",
    "nan_value_counts",
    "lower_bounds",
    "upper_bounds",
];

/// Its `data_file` record, but for the path and the partition. `geometry` is the column that `file` has the box of.
pub(super) fn describe(
    file: &DataFile,
    footer: &Footer,
    fields: &HashMap<i32, Field>,
    geometry: &str,
) -> Result<(Datum, Extremes)> {
    let (groups, mut all) = (footer.parquet().row_groups(), Extremes::new());
    let mut maps = MAPS.map(|_| Vec::new());
    for (index, leaf) in
        footer.parquet().file_metadata().schema_descr().columns().iter().enumerate()
    {
        let info = leaf.self_type().get_basic_info();
        let field = info.has_id().then(|| fields.get(&info.id())).flatten();
        let Some((field, kind)) = field.and_then(|own| Some((own, data_type_of(own.primitive())?)))
        else {
            return Err(LakeError::Refused(format!(
                "column {} of {} is not in the table's schema",
                leaf.path(),
                file.path
            )));
        };
        let chunks = || groups.iter().map(|group| group.column(index));
        let sum = |count: fn(&Statistics) -> Option<u64>| {
            chunks().map(|chunk| Some(count(chunk.statistics()?)? as i64)).sum::<Option<i64>>()
        };
        let (size, values) = chunks()
            .fold((0, 0), |all, own| (all.0 + own.compressed_size(), all.1 + own.num_values()));
        let nulls = sum(Statistics::null_count_opt);
        if field.required && leaf.path().parts().len() == 1 && nulls > Some(0) {
            return Err(LakeError::Refused(format!(
                "column {:?} is NOT NULL in the table, and has nulls here",
                field.name
            )));
        }
        let has_values = |own: &Statistics, values| own.null_count_opt() != Some(values as u64);
        let filled = chunks().filter(|chunk| {
            chunk.statistics().is_none_or(|own| has_values(own, chunk.num_values()))
        });
        let nans = filled
            .clone()
            .map(|chunk| Some(chunk.statistics()?.nan_count_opt()? as i64))
            .sum::<Option<i64>>();
        let extremes = filled
            .map(|chunk| Value::extremes(chunk.statistics()?, &kind))
            .collect::<Option<Vec<_>>>();
        let extremes = extremes.and_then(hull).filter(|_| !field.primitive().starts_with("geo"));
        let bounds = match file
            .bbox
            .filter(|_| field.primitive().starts_with("geometry") && field.name == geometry)
        {
            Some(Bounds { xmin, ymin, xmax, ymax }) => [[xmin, ymin], [xmax, ymax]]
                .map(|point| Datum::Bytes(point.map(f64::to_le_bytes).concat())),
            None => [0, 1].map(|end| extremes.as_ref().map(|own| own[end].to_bound(&kind)).into()),
        };
        let counts =
            [Some(size), Some(values), nulls, nans.filter(|_| kind.is_floating())].map(Datum::from);
        // Of a list's items, only the size means anything.
        let known = counts.into_iter().chain(bounds).take(if leaf.max_rep_level() > 0 {
            1
        } else {
            MAPS.len()
        });
        for (map, value) in maps.iter_mut().zip(known).filter(|(_, value)| *value != Datum::Null) {
            map.push(Datum::record([("key", i64::from(field.id).into()), ("value", value)]));
        }
        all.extend(extremes.map(|own| (field.id, own)));
    }
    let plain = [
        ("content", 0.into()),
        ("file_format", "PARQUET".into()),
        ("record_count", (file.rows as i64).into()),
        ("file_size_in_bytes", (file.bytes as i64).into()),
    ];
    Ok((Datum::record(plain.into_iter().chain(MAPS.into_iter().zip(maps.map(Datum::Array)))), all))
}

/// A column's entry in one of the maps of a `data_file`.
pub(super) fn metric<'a>(file: &'a Datum, map: &str, id: i32) -> &'a Datum {
    let entry = file[map].items().iter().find(|entry| entry["key"].integer() == Some(id.into()));
    entry.map_or(&Datum::Null, |entry| &entry["value"])
}
