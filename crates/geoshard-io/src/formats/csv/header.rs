//! The search for the header of a delimited file.

use csv::ReaderBuilder;

use crate::ReadOptions;
use crate::geometry::GeometrySource;

const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];
const MOST_COLUMNS: usize = 4096;
/// The header must start and end within these.
const MOST_TITLE_LINES: usize = 100;
pub(super) const HEAD_BYTES: u64 = 1 << 20;

pub(super) struct Header {
    pub(super) names: Vec<String>,
    pub(super) source: GeometrySource,
    pub(super) delimiter: u8,
}

impl Header {
    /// The count of columns up to the last that has a name.
    pub(super) fn width(&self) -> usize {
        self.names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1)
    }
}

fn builder(delimiter: u8) -> ReaderBuilder {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true);
    builder
}

/// The header is the first line that has columns for a geometry, under any delimiter.
pub(super) fn find_header(head: &[u8], options: &ReadOptions) -> Result<(usize, Header), String> {
    let breaks = memchr::memchr2_iter(b'\n', b'\r', head).map(|at| at + 1);
    let starts = [0]
        .into_iter()
        .chain(breaks)
        .filter(|&at| !matches!(head.get(at), None | Some(b'\n' | b'\r')));
    let mut widest = Vec::new();
    for start in starts.take(MOST_TITLE_LINES) {
        for delimiter in DELIMITERS {
            let cells = builder(delimiter).from_reader(&head[start..]).into_byte_records().next();
            let cells = cells.and_then(Result::ok).unwrap_or_default();
            let names = Vec::from_iter(
                cells.iter().map(|cell| String::from_utf8_lossy(cell).trim().to_owned()),
            );
            if names.len() > MOST_COLUMNS {
                return Err(format!("it is over the limit of {MOST_COLUMNS} columns"));
            }
            // Under the wrong delimiter, a whole line is one name.
            let is_split =
                names.len() > 1 || !names.concat().bytes().any(|byte| DELIMITERS.contains(&byte));
            match GeometrySource::find(&names, options)?.filter(|_| is_split) {
                Some(_) if cells.iter().any(|cell| str::from_utf8(cell).is_err()) => {
                    return Err(super::NOT_UTF8.to_owned());
                }
                Some(source) => return Ok((start, Header { names, source, delimiter })),
                None if names.len() > widest.len().max(1) || widest.is_empty() => widest = names,
                None => {}
            }
        }
    }
    Err(match head {
        _ if widest.is_empty() => "it is empty, with not even a header".to_owned(),
        _ if head.iter().take(1024).any(|&byte| byte == 0) => {
            "it is not text in UTF-8: save a spreadsheet as CSV, or give `encoding=`".to_owned()
        }
        _ => GeometrySource::missing(&widest, options),
    })
}
