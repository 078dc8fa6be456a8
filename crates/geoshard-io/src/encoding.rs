//! The encodings of text: those that browsers know, and the code pages of DOS.

use std::borrow::Cow;
use std::fmt;
use std::io::{self, Cursor, Read};
use std::str::FromStr;

use encoding_rs_io::DecodeReaderBytesBuilder;
use oem_cp::code_table::DECODING_TABLE_CP_MAP;
use oem_cp::code_table_type::TableType;

/// A text encoding, parsed from a label of the WHATWG's, such as `windows-1252`, or a code page, such as `cp850`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Encoding(Kind);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Web(&'static encoding_rs::Encoding),
    Dos(u16),
}

impl FromStr for Encoding {
    type Err = String;

    /// A Shapefile's `.cpg` may have only a code page's number, or that after `ANSI` or `OEM`.
    fn from_str(label: &str) -> Result<Self, String> {
        let web = |label: &str| encoding_rs::Encoding::for_label_no_replacement(label.as_bytes());
        let number = label.trim().trim_start_matches(|c: char| !c.is_ascii_digit());
        let spelled = match number {
            "65001" => "utf-8".to_owned(),
            "932" => "shift_jis".to_owned(),
            "936" => "gbk".to_owned(),
            "949" => "euc-kr".to_owned(),
            "950" => "big5".to_owned(),
            "10000" => "macintosh".to_owned(),
            "10007" => "x-mac-cyrillic".to_owned(),
            _ if number.starts_with("8859") => {
                format!("iso-8859-{}", number[4..].trim_start_matches(['-', '_']))
            }
            _ => format!("windows-{number}"),
        };
        let dos = number.parse().ok().filter(|page| DECODING_TABLE_CP_MAP.contains_key(page));
        let found = web(label).or_else(|| web(&spelled)).map(Kind::Web).or(dos.map(Kind::Dos));
        found.map(Self).ok_or_else(|| {
            "give an encoding such as windows-1252, latin1, cp850, shift_jis or utf-16le".to_owned()
        })
    }
}

impl Encoding {
    pub(crate) const UTF_8: Self = Self(Kind::Web(&encoding_rs::UTF_8_INIT));

    /// `None` if the bytes are not text in it.
    pub(crate) fn decode(self, bytes: &[u8]) -> Option<Cow<'_, str>> {
        match self.0 {
            Kind::Web(web) => web.decode_without_bom_handling_and_without_replacement(bytes),
            Kind::Dos(page) => {
                DECODING_TABLE_CP_MAP[&page].decode_string_checked(bytes).map(Cow::Owned)
            }
        }
    }

    pub(crate) fn decode_lossy(self, bytes: &[u8]) -> Cow<'_, str> {
        match self.0 {
            Kind::Web(web) => web.decode_without_bom_handling(bytes).0,
            Kind::Dos(page) => DECODING_TABLE_CP_MAP[&page].decode_string_lossy(bytes).into(),
        }
    }
}

/// UTF-8, from what a byte order mark declares, or else from `encoding` or UTF-8. Bad bytes of UTF-8
/// pass through, so that they reject only their own record.
pub(crate) fn as_utf8<'a>(
    source: impl Read + Send + 'a,
    encoding: Option<Encoding>,
) -> Box<dyn Read + Send + 'a> {
    let source: Box<dyn Read + Send + 'a> = Box::new(source);
    let web = match encoding.map(|given| given.0) {
        Some(Kind::Dos(page)) => {
            let table = &DECODING_TABLE_CP_MAP[&page];
            return Box::new(DosText { source, table, decoded: Cursor::default() });
        }
        Some(Kind::Web(web)) if web != encoding_rs::UTF_8 => Some(web),
        _ => None,
    };
    let mut builder = DecodeReaderBytesBuilder::new();
    Box::new(
        builder.encoding(web).bom_override(true).utf8_passthru(true).strip_bom(true).build(source),
    )
}

struct DosText<'a> {
    source: Box<dyn Read + Send + 'a>,
    table: &'static TableType,
    decoded: Cursor<String>,
}

impl Read for DosText<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.decoded.position() == self.decoded.get_ref().len() as u64 {
            let count = self.source.read(into)?;
            self.decoded = Cursor::new(self.table.decode_string_lossy(&into[..count]));
        }
        self.decoded.read(into)
    }
}

impl fmt::Debug for Encoding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Kind::Web(web) => f.write_str(web.name()),
            Kind::Dos(page) => write!(f, "cp{page}"),
        }
    }
}
