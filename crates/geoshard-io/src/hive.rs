//! Hive's convention of `key=value` directories.

use percent_encoding::percent_decode_str;

use crate::Listed;

/// How Hive spells a null in a directory's name.
const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

impl Listed {
    /// The keys in the file's directories, with their values unescaped.
    pub fn hive_keys(&self) -> Vec<(String, Option<String>)> {
        let decode = |text: &str| {
            percent_decode_str(text).decode_utf8().map_or_else(|_| text.to_owned(), Into::into)
        };
        let folders = self.path.rsplit_once('/').map_or("", |(folders, _)| folders).split('/');
        let pairs =
            folders.filter_map(|folder| folder.split_once('=')).filter(|(key, _)| !key.is_empty());
        pairs.map(|(key, value)| (decode(key), (value != NULL).then(|| decode(value)))).collect()
    }

    /// Whether its name or a directory's starts with `.` or `_`, so that Hive and Spark pass it over.
    pub fn is_hidden(&self) -> bool {
        self.path
            .split('/')
            .any(|part| part.starts_with('.') || (part.starts_with('_') && !part.contains('=')))
    }

    /// Whether its name is that of a Parquet file. Athena and Trino write those with no extension.
    pub fn looks_like_parquet(&self) -> bool {
        let name = self.path.rsplit('/').next().unwrap_or_default();
        match name.rsplit_once('.') {
            Some((_, ending)) => {
                ["parquet", "geoparquet", "parq", "pq"].contains(&ending.to_lowercase().as_str())
            }
            None => {
                self.size > 0 && !self.is_hidden() && name.contains(|c: char| c.is_ascii_digit())
            }
        }
    }
}
