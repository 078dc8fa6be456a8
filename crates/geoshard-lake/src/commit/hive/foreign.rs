//! The files at a lake's address that geoshard did not write, and never deletes.

use std::collections::HashSet;

use geoshard_io::{InputFile, Listed, Location, refuse_other_table};

use super::{PENDING, disk, staging_dir};
use crate::error::Result;
use crate::manifest::{AREAS, MANIFEST, Manifest, commit_id};
use crate::{LakeError, inventory};

pub(super) fn is_a_file(lake: &Location) -> LakeError {
    LakeError::Refused(format!("{lake} is a file, and a lake is a directory"))
}

/// Whether it is one of geoshard's files that hold no rows of the lake.
pub(crate) fn is_bookkeeping(path: &str) -> bool {
    let first = path.split('/').next().unwrap_or_default();
    let first = first.split_once(".new").map_or(first, |(drafted, _)| drafted);
    [MANIFEST, AREAS, PENDING, staging_dir::INSIDE, disk::BARRIER].contains(&first)
}

fn list(lake: &Location) -> Result<Vec<Listed>> {
    let mut files = lake.list()?;
    if files.first().is_some_and(|file| file.path.is_empty()) {
        return Err(is_a_file(lake));
    }
    refuse_other_table(lake, &files)?;
    files.retain(|file| !is_bookkeeping(&file.path));
    Ok(files)
}

/// Refuses to start a lake among other files.
pub(crate) fn require_none(lake: &Location) -> Result<()> {
    match list(lake)?.first() {
        None => Ok(()),
        Some(file) if is_being_committed(lake, None, file)? => {
            Err(LakeError::Conflict { lake: lake.to_string() })
        }
        Some(file) => Err(LakeError::Refused(format!(
            "{lake} has files such as {}, and is not a lake that geoshard wrote: choose an empty place",
            file.path
        ))),
    }
}

/// Whether a file belongs to a commit that another writer has made since `stored`.
fn is_being_committed(lake: &Location, stored: Option<&Manifest>, file: &Listed) -> Result<bool> {
    let journals = || {
        Ok::<_, LakeError>(lake.join(PENDING).list()?.iter().any(|file| !file.path.contains('/')))
    };
    Ok(commit_id(&file.path).is_some()
        && (journals()?
            || Manifest::load(lake)?.as_ref().and_then(Manifest::id)
                != stored.and_then(Manifest::id)))
}

/// Refuses an overwrite that would put another tool's data out of reach, unless that data is the input.
/// Gives the files of that kind, which must be set aside.
pub(crate) fn check_overwrite(
    lake: &Location,
    stored: Option<&Manifest>,
    inputs: &[InputFile],
    notes: &mut Vec<String>,
) -> Result<Vec<String>> {
    // A file of another size, or without our mark, has been put there since, whatever its name.
    let (recorded, mut foreign): (Vec<_>, Vec<_>) = list(lake)?.into_iter().partition(|file| {
        stored
            .and_then(|manifest| manifest.file(&file.path))
            .is_some_and(|ours| ours.bytes == file.size)
    });
    let marks =
        inventory::read_footers(lake, &recorded, |footer| footer.json("geoshard").is_object());
    foreign.extend(
        recorded
            .into_iter()
            .zip(marks)
            .filter(|(_, mark)| !matches!(mark, Ok(true)))
            .map(|(file, _)| file),
    );
    foreign.retain(|file| stored.is_none_or(|manifest| !manifest.strays.contains(&file.path)));

    let inputs: HashSet<String> = inputs.iter().filter_map(InputFile::address).collect();
    let is_input = |file: &Listed| {
        lake.local_path().is_some()
            && file.looks_like_parquet()
            && inputs.contains(&lake.join(&file.path).address())
    };
    // Another tool's lake has only data and markers such as `_SUCCESS`. Any other folder is someone's own.
    let is_input_lake = foreign.iter().any(is_input);
    let may_stay = |file: &Listed| {
        !file.looks_like_parquet() && (stored.is_some() || (is_input_lake && file.is_hidden()))
    };
    match foreign.iter().find(|file| !may_stay(file) && !is_input(file)) {
        Some(file) if is_being_committed(lake, stored, file)? => {
            return Err(LakeError::Conflict { lake: lake.to_string() });
        }
        Some(file) => {
            return Err(LakeError::Refused(format!(
                "{lake} has files that geoshard did not write, such as {}, and it never deletes those: move them, or choose another place",
                file.path
            )));
        }
        None => {}
    }
    let visible = foreign.iter().find(|file| !file.looks_like_parquet() && !file.is_hidden());
    notes.extend(visible.map(|file| {
        format!("Files that are not geoshard's, such as {}, stay in the lake.", file.path)
    }));
    Ok(foreign.into_iter().filter(Listed::looks_like_parquet).map(|file| file.path).collect())
}
