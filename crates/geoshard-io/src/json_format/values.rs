//! What is in a JSON value, as slices of its text.

use std::borrow::Cow;

use indexmap::IndexMap;
use serde_json::value::RawValue;

use super::{Member, scan};

/// Up to this many names are quicker to compare with each other than to hash.
const FEW_MEMBERS: usize = 32;

/// Of two members with one name, the last stands where the first did.
pub(crate) fn members(object: &str) -> Option<Vec<Member<'_>>> {
    let mut found = Vec::new();
    let is_repeated =
        |found: &[Member<'_>], at: usize| found[..at].iter().any(|(name, _)| *name == found[at].0);
    if scan(object, &mut found, false).is_ok()
        && found.len() <= FEW_MEMBERS
        && !(1..found.len()).any(|at| is_repeated(&found, at))
    {
        return Some(found);
    }
    // Unlike the scanner, this takes any depth.
    let members: IndexMap<String, &RawValue> = serde_json::from_str(object).ok()?;
    Some(members.into_iter().map(|(name, value)| (name.into(), value.get())).collect())
}

pub(crate) fn items(array: &str) -> Option<Vec<&str>> {
    let items: Vec<&RawValue> = serde_json::from_str(array).ok()?;
    Some(items.into_iter().map(RawValue::get).collect())
}

/// A string's value, and any other value's JSON.
#[inline]
pub(crate) fn unquoted(json: &str) -> Cow<'_, str> {
    match json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(inner) if inner.bytes().fold(false, |any, byte| any | (byte == b'\\')) => {
            serde_json::from_str::<String>(json).map_or(json.into(), Cow::Owned)
        }
        inner => inner.unwrap_or(json).into(),
    }
}
