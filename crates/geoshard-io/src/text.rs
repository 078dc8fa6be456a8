use std::fs::File;
use std::io::Read;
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
    let mut text = String::new();
    File::open(path)
        .and_then(|file| as_utf8(file).take(limit as u64 + 1).read_to_string(&mut text))
        .map_err(|cause| ReadError::io(path.display(), cause))?;
    if text.len() > limit {
        return Err(ReadError::damaged(
            path.display(),
            format!("it is over the limit of {} MiB", limit >> 20),
        ));
    }
    Ok(text)
}
