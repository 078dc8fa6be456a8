//! The files that a workflow is asked to write.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use geoshard_io::{Input, Location};
use geoshard_stream::Topic;
use same_file::Handle;
use tempfile::NamedTempFile;

use crate::{JobError, Result};

/// Writes a file whole or not at all, so that a failure keeps what was there.
pub fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    replace_with(path, |file| file.write_all(bytes).map_err(JobError::writing(path)))
}

/// As [`replace`], with what `fill` writes. A device or a pipe is written directly.
pub(crate) fn replace_with<R>(path: &Path, fill: impl FnOnce(&mut File) -> Result<R>) -> Result<R> {
    let failed = || JobError::writing(path);
    let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    if target.exists() && !target.is_file() {
        return fill(&mut File::create(path).map_err(failed())?);
    }
    let mut draft = draft_in(folder_of(&target)).map_err(failed())?;
    let filled = fill(draft.as_file_mut())?;
    draft.as_file().sync_all().map_err(failed())?;
    draft.persist(&target).map_err(|error| failed()(error.error))?;
    Ok(filled)
}

/// Writes to the caller's output at once, since its reader may be waiting.
pub(crate) fn emit(out: &mut (impl Write + ?Sized), bytes: &[u8]) -> Result<()> {
    out.write_all(bytes).and_then(|()| out.flush()).map_err(JobError::Output)
}

/// A temporary file with a plain file's permissions.
pub(crate) fn draft_in(folder: &Path) -> io::Result<NamedTempFile> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
    builder.prefix(".geoshard").tempfile_in(folder)
}

pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Refuses to write an option's file over one that the run reads. `-` is standard input. Beside a
/// directory's Parquet files there may be JSON.
pub(crate) fn keep_apart(option: &str, output: &Path, used: &Path) -> Result<()> {
    let handle = |path: &Path| path.is_file().then(|| Handle::from_path(path).ok()).flatten();
    let used_handle = if used == Path::new("-") { Handle::stdin().ok() } else { handle(used) };
    let real = |path: &Path| path.canonicalize().ok();
    let is_inside = real(folder_of(output))
        .zip(real(used))
        .is_some_and(|(own, folder)| own.starts_with(folder));
    let is_json =
        output.extension().is_some_and(|ending| ending.to_string_lossy().contains("json"));
    let holds_text = || {
        let files = Input::from(Location::from(used.to_owned())).files(&mut Vec::new());
        files.is_ok_and(|files| files.iter().any(|file| !file.listed().looks_like_parquet()))
    };
    let is_read = match is_inside {
        true => holds_text() && !Topic::is_at(used),
        false => glob::Pattern::new(&used.to_string_lossy())
            .is_ok_and(|glob| !used.exists() && glob.matches_path(output)),
    };
    if is_read && is_json {
        let used = used.display();
        return Err(JobError::option(format!(
            "`{option}=` would be read as part of {used}: put it elsewhere"
        )));
    }
    if output == used
        || (is_inside && !is_json && output.exists())
        || (used_handle.is_some() && used_handle == handle(output))
    {
        return Err(JobError::option(format!(
            "`{option}=` would overwrite {}, which this run uses",
            output.display()
        )));
    }
    Ok(())
}

/// Refuses, before any work, a file that the run uses or that has no folder to go in.
pub fn check_output(option: &str, path: &Path, used: &[Option<&Path>]) -> Result<()> {
    if path == Path::new("-") {
        return Err(JobError::option(format!("`{option}=` needs the name of a file")));
    }
    used.iter().flatten().try_for_each(|used| keep_apart(option, path, used))?;
    let missing = || JobError::writing(path)(io::Error::other("its folder does not exist"));
    folder_of(path).is_dir().then_some(()).ok_or_else(missing)
}

/// Whether a file would lie in a lake on disk.
pub(crate) fn lies_in(file: &Path, lake: &Location) -> bool {
    let real = |path: &Path| path.canonicalize().ok();
    real(folder_of(file))
        .zip(lake.local_path().and_then(real))
        .is_some_and(|(folder, lake)| folder.starts_with(lake))
}

pub(crate) fn keep_outside_topic(rejects: Option<&Path>, topic: &OsStr) -> Result<()> {
    let real = |path: &Path| path.canonicalize().ok();
    match (rejects.map(folder_of).and_then(real), real(Path::new(topic))) {
        (Some(folder), Some(topic)) if folder.starts_with(&topic) => {
            Err(JobError::option("`rejects=` must lie outside the topic's directory"))
        }
        _ => Ok(()),
    }
}
