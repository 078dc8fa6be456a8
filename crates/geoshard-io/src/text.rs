use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::encoding::as_utf8;
use crate::{Encoding, ReadError};

/// As [`as_utf8`], of text that may be packed with gzip or zstd.
pub(crate) fn unpacked_text(
    source: impl Read + Send + 'static,
    encoding: Option<Encoding>,
) -> impl Read + Send {
    as_utf8(Unpacked { source: Box::new(source), has_begun: false }, encoding)
}

/// It looks at the first bytes only when it is read, since a pipe may have none yet.
struct Unpacked {
    source: Box<dyn Read + Send>,
    has_begun: bool,
}

impl Read for Unpacked {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if !std::mem::replace(&mut self.has_begun, true) {
            let mut start = Vec::new();
            self.source.by_ref().take(2).read_to_end(&mut start)?;
            let whole = io::Cursor::new(start.clone())
                .chain(std::mem::replace(&mut self.source, Box::new(io::empty())));
            self.source = match start[..] {
                [0x1f, 0x8b] => Box::new(flate2::read::MultiGzDecoder::new(whole)),
                // The second is a skippable frame, which pzstd starts with.
                [0x28, 0xb5] | [0x50, 0x2a] => Box::new(zstd::Decoder::new(whole)?),
                _ => Box::new(whole),
            };
        }
        self.source.read(into).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => io::Error::new(error.kind(), "it is cut short"),
            _ => error,
        })
    }
}

/// How much of a file has been read, before it is unpacked.
#[derive(Clone, Default)]
pub(crate) struct Counted(Arc<[AtomicU64; 2]>);

struct Counting(File, Counted);

impl Counted {
    pub(crate) fn of(&self, file: File) -> io::Result<impl Read + Send + use<>> {
        self.expect(file.metadata()?.len());
        Ok(Counting(file, self.clone()))
    }

    pub(crate) fn expect(&self, all: u64) {
        self.0[1].store(all, Relaxed);
    }

    pub(crate) fn advance(&self, count: u64) {
        self.0[0].fetch_add(count, Relaxed);
    }

    pub(crate) fn share(&self) -> f64 {
        let [read, size] = self.0.each_ref().map(|count| count.load(Relaxed));
        (read as f64 / size.max(1) as f64).min(1.0)
    }
}

impl Read for Counting {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.0.read(into).inspect(|&count| self.1.advance(count as u64))
    }
}

/// Reads a small text file, such as a plan.
///
/// # Errors
/// If it cannot be read, is not text, or has more than `limit` bytes.
pub fn read_text(path: &Path, limit: usize) -> Result<String, ReadError> {
    String::from_utf8(read_bytes(File::open(path), path, limit)?)
        .map_err(|_| ReadError::damaged(path.display(), "it is not UTF-8 text"))
}

/// Opens a log, or standard input for `-`. UTF-16 becomes UTF-8, and other bytes stay as they are.
///
/// # Errors
/// If it cannot be opened.
pub fn open_log(path: &Path) -> Result<Box<dyn Read + Send>, ReadError> {
    if path == Path::new("-") {
        return Ok(as_utf8(io::stdin(), None));
    }
    let file = File::open(path).map_err(|cause| ReadError::io(path.display(), cause))?;
    Ok(as_utf8(file, None))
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
        .and_then(|source| as_utf8(source, None).take(limit as u64 + 1).read_to_end(&mut bytes))
        .map_err(|cause| ReadError::io(path.display(), cause))?;
    if bytes.len() > limit { Err(too_large()) } else { Ok(bytes) }
}
