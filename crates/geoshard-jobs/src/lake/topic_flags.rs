//! The options that decide what a topic's messages become. A lake remembers them, so that a run which leaves
//! one out does not fill it with rows of another kind.

use std::ffi::OsStr;

use geoshard_core::RecordFormat;
use geoshard_io::{JsonFormat, Location};
use geoshard_stream::Topic;
use serde_json::{Value, json};

use super::WriteOptions;
use crate::{JobError, Result};

/// The options with the lake's in place of those that are not given, and what the lake is to remember.
pub(super) fn recall(
    inputs: &[impl AsRef<OsStr>],
    lake: &Location,
    given: &WriteOptions,
) -> Result<(WriteOptions, Option<(String, Value)>)> {
    let mut options = given.clone();
    let topic = match inputs {
        [only] if Topic::is_at(only) => given.topics.topic(only)?,
        _ => return Ok((options, None)),
    };
    let mut has_schema = given.read.schemas.is_some() || given.topics.schemas.is_some();
    let (address, id) = topic.address_and_id()?;
    let all = given.append.then(|| geoshard_lake::stored_topic_options(lake)).transpose()?;
    // A topic may be made again at its address, and its broker's address may change.
    let by_id = |own: &&Value| id.is_some() && own["id"].as_str() == id.as_deref();
    if let Some(stored) =
        all.as_ref().and_then(|all| all.get(&address).or(all.values().find(by_id)))
    {
        let names = |key: &str| {
            serde_json::from_value::<Vec<String>>(stored[key].clone()).unwrap_or_default()
        };
        let format = stored["format"].as_str().unwrap_or_default();
        options.read = JsonFormat::options_of(format, &given.read).map_err(JobError::Format)?;
        has_schema |= stored["has_schema"] == true;
        let is_open = |own: &String| {
            own.rsplit_once('=')
                .is_some_and(|(path, _)| !given.read.types.iter().any(|one| one.is_for(path)))
        };
        options
            .read
            .types
            .extend(names("types").into_iter().filter(is_open).filter_map(|own| own.parse().ok()));
        if options.upsert_by.is_empty() {
            options.upsert_by = names("upsert_by");
        }
        let remembered = names("add_columns").into_iter().filter_map(|name| name.parse().ok());
        options.add_columns.extend(remembered.filter(|own| !given.add_columns.contains(own)));
    }
    let mut plain = options.read.clone();
    plain.schemas = None;
    let remembered = json!({
        "id": id,
        "format": JsonFormat::new(&plain).description(),
        "has_schema": has_schema,
        "types": Vec::from_iter(options.read.types.iter().map(ToString::to_string)),
        "upsert_by": options.upsert_by,
        "add_columns": Vec::from_iter(options.add_columns.iter().map(|column| column.name())),
    });
    Ok((options, Some((address, remembered))))
}
