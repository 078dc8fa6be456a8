//! Counting a partition's lines, forwards and backwards.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use super::whole_length;
use crate::backend::Position;

const BLOCK_BYTES: u64 = 256 << 10;

/// The end of the file's whole lines, counted on from a position that is known.
pub(super) fn count_on(path: &Path, known: Position) -> io::Result<Position> {
    let mut file = File::open(path)?;
    let end = whole_length(&mut file)?;
    // A shorter file is a new one.
    let Position { cursor, mut offset } =
        Some(known).filter(|known| known.cursor <= end.into()).unwrap_or_default();
    file.seek(SeekFrom::Start(cursor as u64))?;
    let mut rest = BufReader::with_capacity(BLOCK_BYTES as usize, file.take(end - cursor as u64));
    while let block @ [_, ..] = rest.fill_buf()? {
        offset += memchr::memchr_iter(b'\n', block).count() as u64;
        let length = block.len();
        rest.consume(length);
    }
    Ok(Position { cursor: end.into(), offset })
}

/// Goes back over 1 to `most` lines, and gives the first of them.
pub(super) fn step_back(
    path: &Path,
    from: Position,
    most: u64,
) -> io::Result<Option<(Position, Vec<u8>)>> {
    let (mut file, end, mut reach) = (File::open(path)?, from.cursor as u64, BLOCK_BYTES);
    if end == 0 {
        return Ok(None);
    }
    loop {
        let start = end.saturating_sub(reach);
        let mut block = vec![0; (end - 1 - start) as usize];
        file.seek(SeekFrom::Start(start))?;
        file.read_exact(&mut block)?;
        let line_starts = memchr::memrchr_iter(b'\n', &block).map(|newline| newline + 1);
        let line_starts = line_starts.chain((start == 0).then_some(0));
        if let Some((lines, at)) = (1..=most).zip(line_starts).last() {
            let line = block[at..].split(|&byte| byte == b'\n').next().unwrap_or_default();
            let (cursor, offset) = (start + at as u64, from.offset.saturating_sub(lines));
            return Ok(Some((Position { cursor: cursor.into(), offset }, line.to_vec())));
        }
        reach *= 4;
    }
}
