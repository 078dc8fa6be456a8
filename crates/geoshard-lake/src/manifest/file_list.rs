//! A manifest's list of files, which an append copies without parsing it.
//!
//! The list starts on the manifest's second line, and its digest follows it. If that matches, geoshard wrote the
//! list, which is then parsed when it is first needed. Any other manifest is parsed whole.

use std::borrow::Cow;
use std::ops::{Deref, Range};
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::{DataFile, stays_inside};

/// It derefs to all the files, in the order of their paths.
#[derive(Debug, Clone, Default)]
pub(crate) struct FileList {
    stored: Option<Arc<Stored>>,
    /// Those that `stored` lacks, in order.
    others: Vec<DataFile>,
    /// Both together, once they are needed. It is `None` if the stored ones are damaged.
    all: OnceLock<Option<Vec<DataFile>>>,
}

#[derive(Debug)]
struct Stored {
    manifest: Vec<u8>,
    /// Where it has one or more files, with commas between them.
    entries: Range<usize>,
}

/// What a manifest ends with, after its entries.
fn ending(digest: u64) -> String {
    format!("\n],\"files_digest\":\"{digest:016x}\"}}\n")
}

fn sort(files: &mut [DataFile]) {
    files.sort_by(|a, b| a.path.cmp(&b.path));
}

impl Stored {
    fn text(&self) -> &[u8] {
        &self.manifest[self.entries.clone()]
    }

    fn parse(&self) -> Option<Vec<DataFile>> {
        let text = [b"[", self.text(), b"]"].concat();
        let files: Vec<DataFile> = serde_json::from_str(str::from_utf8(&text).ok()?).ok()?;
        files.iter().all(|file| stays_inside(&file.path)).then_some(files)
    }
}

impl FileList {
    /// Parts a manifest into JSON and the files that this lacks, if any.
    pub(super) fn split_off(manifest: Vec<u8>) -> (Vec<u8>, Option<Self>) {
        let start = memchr::memchr(b'\n', &manifest).map_or(manifest.len(), |end| end + 1);
        let entries = start..manifest.len().saturating_sub(ending(0).len());
        let is_ours = !entries.is_empty()
            && manifest[..start].ends_with(b",\"files\":[\n")
            && manifest.ends_with(ending(xxh3_64(&manifest[entries.clone()])).as_bytes());
        if !is_ours {
            return (manifest, None);
        }
        let rest = [&manifest[..start], b"]}"].concat();
        (
            rest,
            Some(Self { stored: Some(Arc::new(Stored { manifest, entries })), ..Self::default() }),
        )
    }

    /// The way back, from the JSON of a manifest that ends with an empty list. It is in pieces, to save a copy.
    pub(super) fn join(&self, mut rest: Vec<u8>) -> [Cow<'_, [u8]>; 3] {
        rest.truncate(rest.len() - "]}".len());
        rest.push(b'\n');
        let (stored, mut end) = (self.stored.as_deref().map_or(&[][..], Stored::text), Vec::new());
        for file in &self.others {
            if !stored.is_empty() || !end.is_empty() {
                end.extend(b",\n");
            }
            serde_json::to_writer(&mut end, file).expect("an entry has only plain fields");
        }
        let mut digest = Xxh3::new();
        digest.update(stored);
        digest.update(&end);
        end.extend(ending(digest.digest()).bytes());
        [rest.into(), stored.into(), end.into()]
    }

    fn parsed(&self) -> Option<&[DataFile]> {
        let Some(stored) = &self.stored else { return Some(&self.others) };
        let all = self.all.get_or_init(|| {
            let mut files = stored.parse()?;
            files.extend_from_slice(&self.others);
            sort(&mut files);
            Some(files)
        });
        all.as_deref()
    }

    /// Only a forged digest leads here with a damaged list. That derefs to no files, so whatever deletes asks first.
    pub(super) fn is_sound(&self) -> bool {
        self.parsed().is_some()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.stored.is_none() && self.others.is_empty()
    }

    pub(crate) fn find<'a>(&'a self, path: &str) -> Option<&'a DataFile> {
        let among = |files: &'a [DataFile]| {
            files.binary_search_by(|file| file.path.as_str().cmp(path)).ok().map(|at| &files[at])
        };
        among(&self.others).or_else(|| among(self))
    }

    /// Those that another list lacks.
    pub(crate) fn beyond<'a>(&'a self, other: &Self) -> Vec<&'a DataFile> {
        let (own, theirs): (&[DataFile], &[DataFile]) = match (&self.stored, &other.stored) {
            (Some(own), Some(theirs)) if Arc::ptr_eq(own, theirs) => (&self.others, &other.others),
            _ => (self, other),
        };
        let mut theirs = theirs.iter().peekable();
        let is_new = |file: &&DataFile| {
            while theirs.next_if(|their| their.path < file.path).is_some() {}
            theirs.peek().is_none_or(|their| their.path != file.path)
        };
        own.iter().filter(is_new).collect()
    }

    pub(crate) fn add(&mut self, files: Vec<DataFile>) {
        self.others.extend(files);
        sort(&mut self.others);
        self.all.take();
    }

    pub(crate) fn remove(&mut self, is_removed: &dyn Fn(&DataFile) -> bool) -> Vec<DataFile> {
        if self.is_sound()
            && let Some(Some(all)) = self.all.take()
        {
            (self.stored, self.others) = (None, all);
        }
        self.others.extract_if(.., |file| is_removed(file)).collect()
    }
}

impl From<Vec<DataFile>> for FileList {
    fn from(mut others: Vec<DataFile>) -> Self {
        sort(&mut others);
        Self { others, ..Self::default() }
    }
}

impl Deref for FileList {
    type Target = [DataFile];

    fn deref(&self) -> &[DataFile] {
        self.parsed().unwrap_or_default()
    }
}

/// As an empty list, which [`join`](FileList::join) fills.
impl Serialize for FileList {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        [(); 0].serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for FileList {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::deserialize(deserializer).map(Self::from)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::Manifest;

    fn parse(text: Vec<u8>) -> Manifest {
        Manifest::parse(text, &std::path::PathBuf::from("manifest").into()).unwrap()
    }

    fn fixture() -> Manifest {
        parse(include_bytes!("../../tests/fixtures/lake-v2/_geoshard.json").into())
    }

    fn file(path: String) -> DataFile {
        DataFile {
            path,
            rows: 1,
            bytes: 2,
            bbox: Some([0.1, 0.2, 0.3, 0.4].into()),
            loose: true,
            merges: 0,
        }
    }

    #[test]
    fn it_equals_a_plain_list_and_an_append_does_not_parse_it() {
        let (mut rng, mut base) = (fastrand::Rng::with_seed(16), fixture());
        assert!(base.files.stored.is_some());
        let mut plain = base.files.to_vec();
        for _ in 0..200 {
            base = parse(base.to_json().concat());
            let mut next = base.clone();
            let (removes, fewest) = (rng.u8(..4) == 0, rng.alphabetic());
            if removes {
                next.files.remove(&|file| file.path.starts_with(|first| first >= fewest));
                plain.retain(|file| !file.path.starts_with(|first| first >= fewest));
            }
            let mut new = Vec::from_iter(
                (0..rng.u8(..3))
                    .map(|_| file(format!("{}{}.parquet", rng.alphabetic(), rng.u64(..)))),
            );
            sort(&mut new);
            next.files.add(new.clone());
            assert!(next.files.beyond(&base.files).into_iter().eq(&new));
            let text = next.to_json().concat();
            assert!(removes || (base.files.all.get().is_none() && next.files.all.get().is_none()));

            plain.extend(new);
            sort(&mut plain);
            let (copied, whole) = (parse(text.clone()), parse([b"\n", &text[..]].concat()));
            assert_eq!(
                (copied.files.stored.is_none(), whole.files.stored.is_none()),
                (plain.is_empty(), true)
            );
            assert_eq!([&copied.files[..], &whole.files[..], &next.files[..]], [&plain[..]; 3]);
            base = next;
        }
    }

    #[test]
    fn a_path_that_leads_out_is_refused_also_under_a_digest_that_matches() {
        let mut manifest = fixture();
        manifest.files.add(vec![file("../x.parquet".into())]);
        let forged = parse(manifest.to_json().concat());
        assert!(!forged.files.is_sound() && forged.files.iter().next().is_none());
    }
}
