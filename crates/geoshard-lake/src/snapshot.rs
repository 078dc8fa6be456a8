//! One version of a lake, for a reader that takes no lock.

use std::time::Duration;

use geoshard_io::{Input, InputFile, Location};

use crate::LakeError;
use crate::commit::Writer;
use crate::commit::hive::PENDING;
use crate::commit::iceberg::Opened;
use crate::error::Result;
use crate::manifest::{Manifest, commit_id};

/// How long to wait for a commit on disk that is under way.
const WAITS: u32 = 100;
const WAIT: Duration = Duration::from_millis(50);

/// The manifest of a lake of ours, all of whose files were there when it was read.
pub(crate) fn manifest(lake: &Location) -> Result<Option<Manifest>> {
    match Opened::at(lake)? {
        Some(opened) => opened.require_manifest().map(|()| opened.manifest),
        None => of_hive(lake),
    }
}

/// For a reader of rows: the folder that has those files, and the manifest if there is one.
pub(crate) fn open(lake: &Location) -> Result<(Location, Option<Manifest>)> {
    match Opened::at(lake)? {
        Some(Opened { folder, manifest, .. }) => Ok((folder, manifest)),
        None => Ok((lake.clone(), of_hive(lake)?)),
    }
}

/// As [`open`], but it neither waits for a commit nor completes one, and a damaged manifest leaves the files readable.
pub(crate) fn as_it_is(lake: &Location) -> Result<(Location, Result<Option<Manifest>>)> {
    Ok(match Opened::at(lake)? {
        Some(Opened { folder, manifest, .. }) => (folder, Ok(manifest)),
        None if lake.local_path().is_some_and(|path| !path.is_dir()) => (lake.clone(), Ok(None)),
        None => (lake.clone(), Manifest::load(lake)),
    })
}

fn of_hive(lake: &Location) -> Result<Option<Manifest>> {
    if lake.local_path().is_some_and(|path| !path.is_dir()) {
        return Ok(None);
    }
    // In an object store, old files stay until the manifest no longer names them. On disk they do not.
    let is_changing = || lake.local_path().is_some_and(|path| path.join(PENDING).exists());
    for waits in 0.. {
        if !is_changing() {
            break;
        }
        // If its writer was killed, opening the lake completes it.
        match Writer::of_hive(lake, false) {
            Ok(_) => break,
            Err(LakeError::Busy { .. }) if waits < WAITS => std::thread::sleep(WAIT),
            Err(error) => return Err(error),
        }
    }
    Ok(Manifest::load(lake)?.filter(Manifest::is_lake))
}

/// The files of an input. If it is a lake of ours, they are those of one commit, whose manifest comes with them.
pub(crate) fn files_of(
    input: &Input,
    notes: &mut Vec<String>,
) -> Result<(Vec<InputFile>, Option<Manifest>)> {
    if let Some(Opened { folder, manifest, fault, .. }) = Opened::at(input)? {
        let note = |fault| {
            format!("The record of the sources of {} is not taken over, since {fault}.", **input)
        };
        notes.extend(fault.as_ref().map(note));
        return Ok((input.files_in(&folder)?, manifest.filter(|_| fault.is_none())));
    }
    let mut files = input.files(notes)?;
    if files[0].listed().path.is_empty() {
        return Ok((files, None));
    }
    while let Some(manifest) = of_hive(input)? {
        files = input.files(&mut Vec::new())?;
        // A commit that began meanwhile has either left its journal or changed the manifest.
        if of_hive(input)?.is_some_and(|now| now.generation == manifest.generation) {
            files.retain(|file| {
                let path = &file.listed().path;
                manifest.file(path).is_some()
                    || !(commit_id(path).is_some() || manifest.strays.contains(path))
            });
            return Ok((files, Some(manifest)));
        }
    }
    Ok((files, None))
}

pub(crate) fn no_lake(lake: &Location) -> LakeError {
    if lake.is_in_catalog() {
        return LakeError::Refused(format!("{lake}: its catalog has no such table"));
    }
    LakeError::Refused(format!(
        "there is no lake that geoshard wrote at {lake}: `geoshard lake write` makes one"
    ))
}
