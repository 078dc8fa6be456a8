//! A table with no catalog. Its versions are numbered files, and of the writers that follow one, only one can
//! create the next. The hint tells readers which is the latest.

use std::io::Read;

use serde_json::json;

use super::{Metadata, Outcome, Pointer, Result, Table};
use crate::{Location, ReadError};

/// Its path in the table's folder.
const HINT: &str = "metadata/version-hint.text";
const ENDING: &str = ".metadata.json";

fn path_of(version: u64) -> String {
    format!("metadata/v{version}{ENDING}")
}

fn hinted(root: &Location) -> Result<Option<u64>> {
    Ok(root.join(HINT).read()?.and_then(|text| str::from_utf8(&text).ok()?.trim().parse().ok()))
}

/// Another engine may have compressed it.
fn read(root: &Location, version: u64) -> Result<Option<Vec<u8>>> {
    let compressed = || root.join(&format!("metadata/v{version}.gz{ENDING}")).read();
    root.join(&path_of(version)).read()?.map_or_else(compressed, |bytes| Ok(Some(bytes)))
}

pub(super) fn parse(name: &Location, mut bytes: Vec<u8>) -> Result<Metadata> {
    if bytes.starts_with(b"\x1f\x8b") {
        let compressed = std::mem::take(&mut bytes);
        let inflated =
            flate2::read::GzDecoder::new(&compressed[..]).take(1 << 30).read_to_end(&mut bytes);
        inflated.map_err(|cause| ReadError::io(name, cause))?;
    }
    serde_json::from_slice(&bytes).map_err(|error| {
        ReadError::damaged(name, format!("its Iceberg metadata is damaged: {error}"))
    })
}

pub(super) fn open(name: &Location) -> Result<Option<Table>> {
    let table =
        |root, metadata, pointer| Some(Table { name: name.clone(), root, metadata, pointer });
    let address = name.to_string();
    if let Some((root, _)) = address.rsplit_once("metadata/").filter(|_| address.ends_with(ENDING))
        && let Some(bytes) = name.read()?
    {
        let root = Location::parse(if root.is_empty() { "." } else { root })?;
        return Ok(table(root, parse(name, bytes)?, Pointer::None));
    }
    if !name.may_be_folder() {
        return Ok(None);
    }
    let Some((version, bytes)) = latest(name)? else { return Ok(None) };
    Ok(table(name.clone(), parse(name, bytes)?, Pointer::Versions(version)))
}

fn latest(root: &Location) -> Result<Option<(u64, Vec<u8>)>> {
    let at = |version: Option<u64>| match version {
        Some(version) => Ok::<_, ReadError>(read(root, version)?.map(|bytes| (version, bytes))),
        None => Ok(None),
    };
    let mut found = at(hinted(root)?)?;
    // Hadoop's writers remove the hint for a moment, and a first writer may have been killed before it wrote one.
    if found.is_none() {
        let listed = root.join("metadata").list()?;
        let names = listed.iter().filter_map(|file| file.path.strip_suffix(ENDING));
        let number = |name: &str| name.strip_prefix('v')?.trim_end_matches(".gz").parse().ok();
        found = at(names.clone().filter_map(number).max())?;
        if let (None, Some(last)) = (&found, names.max()) {
            let reason = format!(
                "only its catalog knows which version of this Iceberg table is the current one: give `catalog=`, \
                 or name a version, such as metadata/{last}{ENDING} in it"
            );
            return Err(ReadError::damaged(root, reason));
        }
    }
    while let Some(next) = at(found.as_ref().map(|(version, _)| version + 1))? {
        found = Some(next);
    }
    Ok(found)
}

/// Two writers may pass each other here, so the slower one looks again.
pub(super) fn point_at(root: &Location, mut version: u64) -> Result<()> {
    let (hint, latest) =
        (root.join(HINT), || Ok::<_, ReadError>(latest(root)?.map(|(own, _)| own)));
    while hinted(root)? != Some(version) {
        let Some(now) = latest()? else { break };
        hint.write(now.to_string().as_bytes()).map_err(|cause| ReadError::io(&hint, cause))?;
        version = latest()?.unwrap_or(now);
    }
    Ok(())
}

pub(super) fn commit(
    base: &Table,
    version: u64,
    mut next: Metadata,
    is_done: &dyn Fn(&Metadata) -> bool,
) -> Result<Outcome> {
    let (root, file) = (&base.root, base.root.join(&path_of(version + 1)));
    if version > 0 {
        let (url, time) = (base.url_of(&path_of(version)), base.metadata.last_updated_ms);
        next.metadata_log.push(json!({ "metadata-file": url, "timestamp-ms": time }));
    }
    let kept = next.property("write.metadata.previous-versions-max").unwrap_or(100).max(1);
    let dropped =
        Vec::from_iter(next.metadata_log.drain(..next.metadata_log.len().saturating_sub(kept)));
    let bytes = serde_json::to_vec(&next).expect("it is plain data");
    let is_created = read(root, version + 1)?.is_none()
        && file.write_if(&bytes, None).map_err(|cause| ReadError::io(&file, cause))?;
    // That does not settle it. A request that was sent twice loses to itself, and an old version's name is free again.
    let (latest, now) = latest(root)?.unwrap_or_default();
    if now != bytes && !is_done(&parse(root, now)?) {
        if is_created && latest > version + 1 && read(root, version)?.is_none() {
            file.remove().map_err(|cause| ReadError::io(&file, cause))?;
        }
        return Ok(Outcome::Lost);
    }
    point_at(root, latest)?;
    if next.property("write.metadata.delete-after-commit.enabled") == Some(true) {
        for path in dropped.iter().filter_map(|old| base.path_of(old["metadata-file"].as_str()?)) {
            // The commit stands, and an expiry removes what is left.
            let _ = path.ends_with(ENDING).then(|| root.join(&path).remove());
        }
    }
    Ok(Outcome::Committed)
}
