//! Whether an object store can keep two writers apart.

use std::io::ErrorKind;

use geoshard_io::{Location, Version};

use crate::LakeError;
use crate::error::{During, Result};

/// Tries them on `scratch`, a new object in the lake.
pub(super) fn check(lake: &Location, scratch: &Location) -> Result<()> {
    match are_honoured(lake, scratch) {
        Ok(true) => Ok(()),
        Err(LakeError::Io { action, cause }) if cause.kind() != ErrorKind::Unsupported => {
            Err(LakeError::Io { action, cause })
        }
        Err(error @ LakeError::Read(_)) => Err(error),
        _ => Err(LakeError::Refused(format!(
            "the store of {lake} does not honour conditional puts (If-None-Match and If-Match), so two writers could lose \
             each other's rows: use a store or a version that does, or write the lake on disk and copy it there"
        ))),
    }
}

/// Some stores ignore a condition and answer that all is well.
fn are_honoured(lake: &Location, scratch: &Location) -> Result<bool> {
    let put = |text: &str, current: Option<&Version>| {
        scratch.write_if(text.as_bytes(), current).during("make a conditional put in", lake)
    };
    put("first", None)?;
    if put("second", None)? {
        return Ok(false);
    }
    let Some((_, version)) = scratch.read_versioned()? else { return Ok(false) };
    put("third", Some(&version))?;
    let was_replaced = scratch.read()?.is_some_and(|text| text == b"third");
    Ok(was_replaced && !put("fourth", Some(&version))?)
}
