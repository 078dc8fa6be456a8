use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::ReadError;

/// UTF-8, from UTF-8 or from what a byte order mark declares. Bad bytes pass through, so that they
/// reject only their own record.
pub(crate) fn as_utf8(source: impl Read + Send) -> impl Read + Send {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source)
}

/// Reads a small text file, such as a plan.
///
/// # Errors
/// If it cannot be read, is not text, or has more than `limit` bytes.
pub fn read_text(path: &Path, limit: usize) -> Result<String, ReadError> {
    String::from_utf8(read_bytes(File::open(path), path, limit)?)
        .map_err(|_| ReadError::damaged(path.display(), "it is not UTF-8 text"))
}

/// Reads a log, or standard input for `-`. Bad bytes become U+FFFD, so that they spoil only their own entry.
///
/// # Errors
/// If it cannot be read, or has more than `limit` bytes.
pub fn read_log_text(path: &Path, limit: usize) -> Result<String, ReadError> {
    let bytes = match path == Path::new("-") {
        true => read_bytes(Ok(io::stdin()), path, limit)?,
        false => read_bytes(File::open(path), path, limit)?,
    };
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn read_bytes(
    source: io::Result<impl Read + Send>,
    path: &Path,
    limit: usize,
) -> Result<Vec<u8>, ReadError> {
    let too_large = || {
        ReadError::damaged(path.display(), format!("it is over the limit of {} MiB", limit >> 20))
    };
    if path.metadata().is_ok_and(|found| found.len() > limit as u64) {
        return Err(too_large());
    }
    let mut bytes = Vec::new();
    source
        .and_then(|source| as_utf8(source).take(limit as u64 + 1).read_to_end(&mut bytes))
        .map_err(|cause| ReadError::io(path.display(), cause))?;
    if bytes.len() > limit { Err(too_large()) } else { Ok(bytes) }
}
