//! The names of the files that geoshard writes to a lake: `part-GENERATION-ID-NUMBER`.

/// The id of the commit that wrote the file at a path, if geoshard did.
pub fn commit_id(path: &str) -> Option<&str> {
    match Vec::from_iter(path.rsplit('/').next()?.split('-'))[..] {
        ["part", _, id, _, ..] if is_commit_id(id) => Some(id),
        _ => None,
    }
}

/// Whether it is 16 hexadecimal digits.
pub fn is_commit_id(text: &str) -> bool {
    text.len() == 16 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
