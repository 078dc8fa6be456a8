//! Standard output, and the files that a command is asked to write.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result};
use same_file::Handle;
use tempfile::NamedTempFile;

use crate::exit::{ClosedPipe, safe, usage};
use crate::wording::with_flags;

/// Writes to standard output, at once.
pub fn print(bytes: &[u8]) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(ClosedPipe.into()),
        other => other.context("cannot write to standard output"),
    }
}

/// Prints a table or a report for people, which may quote their text.
pub fn print_report(text: &str) -> Result<()> {
    print(safe(text).as_bytes())
}

pub fn print_json(value: &impl serde::Serialize) -> Result<()> {
    print((with_flags(&serde_json::to_string_pretty(value)?) + "\n").as_bytes())
}

/// A temporary file with a plain file's permissions.
pub fn draft_in(folder: &Path) -> io::Result<NamedTempFile> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
    builder.prefix(".geoshard").tempfile_in(folder)
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Refuses to write `flag`'s file over one that the run reads. `-` is standard input. Of a directory,
/// that is any file but JSON.
pub fn keep_apart(flag: &str, output: &Path, used: &Path) -> Result<()> {
    let handle = |path: &Path| path.is_file().then(|| Handle::from_path(path).ok()).flatten();
    let used_handle = if used == Path::new("-") { Handle::stdin().ok() } else { handle(used) };
    let real = |path: &Path| path.canonicalize().ok();
    let is_inside =
        real(output).zip(real(used)).is_some_and(|(file, folder)| file.starts_with(folder));
    if output == used
        || (is_inside
            && output.extension().is_none_or(|ending| !ending.to_string_lossy().contains("json")))
        || (used_handle.is_some() && used_handle == handle(output))
    {
        return Err(usage(format!(
            "{flag} would overwrite {}, which this run uses",
            output.display()
        )));
    }
    Ok(())
}

pub fn keep_outside_topic(rejects: Option<&Path>, topic: &OsStr) -> Result<()> {
    let real = |path: &Path| path.canonicalize().ok();
    match (rejects.map(folder_of).and_then(real), real(Path::new(topic))) {
        (Some(folder), Some(topic)) if folder.starts_with(&topic) => {
            Err(usage("--rejects must lie outside the topic's directory"))
        }
        _ => Ok(()),
    }
}
