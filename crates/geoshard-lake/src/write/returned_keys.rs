//! Keys that are derived from dates and times, in rows that left a lake through an engine, and so have them as columns.

use geoshard_io::Table;

use super::key_values::KeyColumn;
use crate::PartitionKey;
use crate::column::Column;
use crate::error::Result;
use crate::names::value_for;

/// The table without each column that only repeats the key of its name, which the directories will have.
pub(crate) fn without_returned_keys(
    table: &Table,
    keys: &[(String, &PartitionKey)],
) -> Result<Table> {
    let mut kept = Vec::from_iter(0..table.schema().fields().len());
    for (name, key) in keys {
        if let Ok(index) = table.schema().index_of(name)
            && repeats_key(table, index, key)?
        {
            kept.retain(|own| *own != index);
        }
    }
    Ok(if kept.len() < table.schema().fields().len() {
        table.projected(&kept)
    } else {
        table.clone()
    })
}

fn repeats_key(table: &Table, index: usize, key: &PartitionKey) -> Result<bool> {
    let fields = table.schema().fields();
    let find = |name: &str, period| {
        let column = Column::find(fields, name).ok()?;
        Some(KeyColumn { period, stored_type: column.data_type.clone(), column })
    };
    let Some((times, own)) = find(&key.column, key.period()).zip(find(fields[index].name(), None))
    else {
        return Ok(false);
    };
    // With no rows, as on Spark's driver, nothing shows whose column it is.
    if table.rows() == 0
        || own.stored_type.is_nested()
        || key.check_type(&times.stored_type).is_err()
    {
        return Ok(false);
    }
    let roots =
        (0..fields.len()).filter(|&at| at == index || *fields[at].name() == times.column.path[0]);
    let both = table.projected(&Vec::from_iter(roots));
    for rows in both.read(0..both.parts()) {
        let batch = rows?.batch;
        let (made, given) = (times.values(&batch)?, own.values(&batch)?);
        let is_same = |row| {
            given
                .spell(row)
                .is_none_or(|given| given == made.spell(row).unwrap_or_else(|| value_for(None)))
        };
        if !(0..batch.num_rows()).all(is_same) {
            return Ok(false);
        }
    }
    Ok(true)
}
