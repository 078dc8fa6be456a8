//! The search for the header of a delimited file.

use csv::ReaderBuilder;

use super::quotes::{RowEnd, cells_of_line};
use crate::geometry::{GeometrySource, Sample};
use crate::{ReadOptions, other_formats};

const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];
const MOST_COLUMNS: usize = 4096;
/// The header must start and end within these.
const MOST_TITLE_LINES: usize = 100;
pub(super) const HEAD_BYTES: u64 = 1 << 20;

#[derive(Clone)]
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
    // The line with the most cells, of those that have as many as the next and do not start with a digit.
    let mut likeliest = None;
    for start in starts.take(MOST_TITLE_LINES) {
        for delimiter in DELIMITERS {
            let mut rows =
                builder(delimiter).from_reader(&head[start..]).into_byte_records().flatten();
            let cells = rows.next().unwrap_or_default();
            let names = names_of(&cells);
            if names.len() > MOST_COLUMNS {
                return Err(format!("it is over the limit of {MOST_COLUMNS} columns"));
            }
            // Under the wrong delimiter, a whole line is one name.
            let is_split =
                names.len() > 1 || !names.concat().bytes().any(|byte| DELIMITERS.contains(&byte));
            let Some(source) = GeometrySource::find(&names, options)?.filter(|_| is_split) else {
                let is_regular =
                    names.len() > 1 && rows.next().is_none_or(|next| next.len() == names.len());
                let is_worded =
                    !names.iter().any(|name| name.starts_with(|c: char| c.is_ascii_digit()));
                let rank = (is_regular && is_worded, is_regular, names.len());
                if likeliest.as_ref().is_none_or(|(best, _)| rank > *best) {
                    likeliest = Some((rank, (start, delimiter, names)));
                }
                continue;
            };
            let mut header = Header { names, source, delimiter };
            if let Some(RowEnd::Stray(length)) = header.row_end(&head[start..], true) {
                header.names = names_of(cells_of_line(&head[start..][..length], delimiter));
                header.names.resize(header.names.len().max(cells.len()), String::new());
            } else if cells.iter().any(|cell| str::from_utf8(cell).is_err()) {
                return Err(other_formats::by_content(head).unwrap_or(super::NOT_UTF8.to_owned()));
            }
            sample(&head[start..], delimiter, &header.names).check(source, options)?;
            return Ok((start, header));
        }
    }
    Err(other_formats::by_content(head).unwrap_or_else(|| match likeliest {
        None => "it is empty, with not even a header".to_owned(),
        _ if head.iter().take(1024).any(|&byte| byte == 0) => {
            "it is not text in UTF-8: save a spreadsheet as CSV, or give `encoding=`".to_owned()
        }
        Some((_, (start, delimiter, names))) => {
            GeometrySource::missing(&names, options)
                + &sample(&head[start..], delimiter, &names).advice()
        }
    }))
}

fn names_of(cells: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<String> {
    cells.into_iter().map(|cell| String::from_utf8_lossy(cell.as_ref()).trim().to_owned()).collect()
}

/// Of the rows under the header that `text` starts with.
fn sample(text: &[u8], delimiter: u8, names: &[String]) -> Sample {
    let mut sample = Sample::new(names.to_vec());
    for row in builder(delimiter)
        .from_reader(text)
        .into_byte_records()
        .flatten()
        .skip(1)
        .take(Sample::ROWS)
    {
        row.iter().enumerate().for_each(|(at, cell)| sample.add(at, cell));
    }
    sample
}
