//! Knowing a file by its content: whether a lake has taken all of it, its start, or none of it.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::{self, BufRead, BufReader, Read};

use geoshard_io::{InputFile, Table, TableSchema};
use sha2::{Digest as _, Sha256};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::hashers::{Hasher, Hashers};
use crate::error::{During, Result};
use crate::manifest::{Digest, Receipt, RowDigests, Sources};

/// A file is compared only with the earlier ones that have these first bytes, or that had fewer.
const HEAD_BYTES: u64 = 4096;

/// What a lake has of a file.
#[derive(Clone, Copy)]
pub(super) enum Known<'a> {
    Nothing,
    Everything,
    /// Its first rows and rejected records, as this receipt counts them.
    Start(&'a Receipt),
    /// The same, but the last of those rows was read while it was half written.
    StartWithCutRow(&'a Receipt),
    /// Everything, by a record of version 1, which a receipt is to replace.
    EverythingByStamp,
}

/// A lake's receipts, ready to be looked up.
pub(super) struct Receipts<'a> {
    by_content: HashMap<Digest<u128>, &'a Receipt>,
    latest_at: HashMap<&'a str, &'a Receipt>,
    sizes_by_head: HashMap<Digest<u64>, Vec<u64>>,
    short_sizes: BTreeSet<u64>,
    appended: HashSet<&'a str>,
    /// In an upsert, a file that goes back to an earlier content of its own puts old values back, and so must be taken.
    is_upsert: bool,
    schema: Option<&'a TableSchema>,
    area_column: Option<&'a str>,
    sources: &'a Sources,
}

/// A file's receipt before its rows are counted, and what its bytes show.
struct Content<'a> {
    receipt: Receipt,
    /// The longest earlier file that it starts with, and whether that ended with a line.
    start: Option<(&'a Receipt, bool)>,
}

impl<'a> Receipts<'a> {
    pub(super) fn new(
        sources: &'a Sources,
        is_upsert: bool,
        schema: Option<&'a TableSchema>,
        area_column: Option<&'a str>,
    ) -> Self {
        let mut sizes_by_head: HashMap<_, Vec<u64>> = HashMap::new();
        sources
            .files
            .iter()
            .for_each(|one| sizes_by_head.entry(one.head).or_default().push(one.bytes));
        Self {
            by_content: sources.files.iter().map(|one| (one.content, one)).collect(),
            latest_at: sources
                .files
                .iter()
                .filter_map(|one| Some((one.path.as_deref()?, one)))
                .collect(),
            sizes_by_head,
            short_sizes: sources
                .files
                .iter()
                .map(|one| one.bytes)
                .filter(|&bytes| bytes < HEAD_BYTES)
                .collect(),
            appended: sources.appended.iter().map(String::as_str).collect(),
            is_upsert,
            schema,
            area_column,
            sources,
        }
    }

    /// What the lake has of a file, and the start of its new receipt. `is_current` says that it is one of a
    /// lake's present files, which an upsert takes even if an earlier one had the same content.
    pub(super) fn judge(&self, file: &InputFile, is_current: bool) -> Result<(Known<'a>, Receipt)> {
        let latest = file.address().and_then(|path| self.latest_at.get(&*path).copied());
        if let Some(same) =
            latest.filter(|latest| latest.stamp.is_some() && latest.stamp == stamp_of(file))
        {
            return Ok((Known::Everything, same.clone()));
        }
        let Content { receipt, start } = self.read(file, latest)?;
        let known = match (self.find(receipt.content, latest), start) {
            (Some(_), _) if self.is_upsert && is_current && latest.is_none() => Known::Nothing,
            (Some(_), _) => Known::Everything,
            _ if latest.is_none() && self.appended.contains(&*version_1_digest(file)) => {
                Known::EverythingByStamp
            }
            (_, Some((earlier, true))) => Known::Start(earlier),
            (_, Some((earlier, false))) => self.by_rows(file, earlier, true)?,
            (_, None) => {
                latest.map_or(Ok(Known::Nothing), |earlier| self.by_rows(file, earlier, false))?
            }
        };
        Ok((known, receipt))
    }

    fn find(&self, content: Digest<u128>, latest: Option<&'a Receipt>) -> Option<&'a Receipt> {
        let goes_back = |earlier: &&Receipt| {
            self.is_upsert
                && latest
                    .is_some_and(|latest| latest.path == earlier.path && latest.content != content)
        };
        self.by_content.get(&content).copied().filter(|earlier| !goes_back(earlier))
    }

    fn read(&self, file: &InputFile, latest: Option<&'a Receipt>) -> Result<Content<'a>> {
        let (mut digest, (sidecars, main)) = (Xxh3::new(), (file.sidecars()?, file.open()?));
        let read = || -> io::Result<_> {
            // The same bytes under another `day=` are other rows.
            digest.update(serde_json::json!(file.keys_in_path()).to_string().as_bytes());
            digest.update(file.chosen_part().unwrap_or_default().as_bytes());
            for sidecar in sidecars {
                feed(&mut BufReader::new(sidecar), u64::MAX, &mut digest)?;
            }
            let (mut head, mut main) = (Vec::new(), main);
            main.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
            let mut text = BufReader::with_capacity(256 << 10, head.chain(main));
            let head = Digest(xxh3_64(&head));
            let mut sizes = self.short_sizes.clone();
            sizes.extend(self.sizes_by_head.get(&head).into_iter().flatten());

            let (mut bytes, mut start) = (0, None);
            for size in sizes {
                let (count, last) = feed(&mut text, size - bytes, &mut digest)?;
                bytes += count;
                let Some(next) = text.fill_buf()?.first() else { break };
                let ends_line = last == b'\n' || b"\r\n".contains(next);
                start = self
                    .find(Digest(digest.digest128()), latest)
                    .map(|earlier| (earlier, ends_line))
                    .or(start);
            }
            Ok((bytes + feed(&mut text, u64::MAX, &mut digest)?.0, head, start))
        };
        let (bytes, head, start) = read().during("read", file.input())?;
        let (rows, rejected, last_rejected, succeeds) = Default::default();
        let (path, stamp, content) = (file.address(), stamp_of(file), Digest(digest.digest128()));
        Ok(Content {
            receipt: Receipt {
                path,
                stamp,
                bytes,
                content,
                head,
                rows,
                rejected,
                last_rejected,
                succeeds,
            },
            start,
        })
    }

    /// For a file that was saved afresh at an earlier one's path, or that `goes_on` in the middle of its last line.
    fn by_rows(&self, file: &InputFile, earlier: &'a Receipt, goes_on: bool) -> Result<Known<'a>> {
        // If it cannot be read, the write itself says why.
        let table = Table::of_files(std::slice::from_ref(file), &mut |_| Ok(()));
        let Some(Ok(table)) = self.schema.map(|schema| table?.under(schema)) else {
            return Ok(Known::Nothing);
        };
        let hashers =
            Hashers::new(self.sources, &table.table_schema(), self.area_column, &"the lake")?;
        let mut is_same = false;
        for hasher in hashers.for_receipts() {
            is_same = is_same || first_rows(&table, earlier.rows.rows, hasher)? == earlier.rows;
        }
        Ok(match (is_same, goes_on) {
            (true, _) => Known::Start(earlier),
            (false, true) => Known::StartWithCutRow(earlier),
            (false, false) => Known::Nothing,
        })
    }
}

fn first_rows(table: &Table, count: u64, hasher: Hasher<'_>) -> Result<RowDigests> {
    let mut start = RowDigests::default();
    for rows in table.read(0..table.parts()) {
        let hashes = hasher.of_rows(&rows?.batch)?;
        let wanted = hashes.len().min((count - start.rows) as usize);
        start = start.followed_by(RowDigests::of(&hashes[..wanted]));
        if start.rows == count {
            break;
        }
    }
    Ok(start)
}

/// Hashes up to `most` bytes. Gives how many there were, and the last.
fn feed(source: &mut impl BufRead, most: u64, digest: &mut Xxh3) -> io::Result<(u64, u8)> {
    let (mut source, mut count, mut last) = (source.take(most), 0, b'\n');
    while let block @ [.., end] = source.fill_buf()? {
        digest.update(block);
        let length = block.len();
        (count, last) = (count + length as u64, *end);
        source.consume(length);
    }
    Ok((count, last))
}

/// A time on disk can be set back, but an ETag follows the content. Other files may be read with a Shapefile.
fn stamp_of(file: &InputFile) -> Option<String> {
    let is_object = file.input().local_path().is_none() && file.address().is_some();
    (is_object && file.input().format() != Some(geoshard_io::InputFormat::Shapefile))
        .then(|| file.listed().stamp.clone())
}

fn version_1_digest(file: &InputFile) -> String {
    Sha256::digest(file.identity())[..16].iter().map(|byte| format!("{byte:02x}")).collect()
}
