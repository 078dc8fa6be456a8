//! Apache Iceberg's tables: finding one, reading its current snapshot, and replacing its metadata.

mod catalog;
mod columns;
mod metadata;
mod versions;

use std::sync::Arc;

pub(crate) use catalog::CatalogEntry;
pub(crate) use columns::{Columns, HIDDEN};
pub use metadata::{Field, MAIN, Metadata, SORT_ORDER, Schema, Snapshot, Spec, SpecField, Type};
use xxhash_rust::xxh3::xxh3_128;

pub use crate::avro::{AvroFile, Datum};
use crate::{Listed, Location, ReadError, commit_id};

type Result<T> = std::result::Result<T, ReadError>;

/// The property that describes a table's geometries, as `geo` does a GeoParquet file's.
pub const GEO: &str = "geoshard.geo";

/// The folder that a snapshot's files seem to be in, unless geoshard wrote them.
pub const OTHERS: &str = "others/";

/// The status of a manifest's entry for a file that its snapshot has removed.
pub const DELETED: i64 = 2;

/// One version of a table's metadata.
#[derive(Clone)]
pub struct Table {
    /// What it was opened as.
    pub name: Location,
    /// The folder of its files.
    pub root: Location,
    /// That of a table that is still to be created has no schema.
    pub metadata: Metadata,
    pointer: Pointer,
}

/// What says which version is the current one.
#[derive(Clone)]
enum Pointer {
    /// The number of this one in its folder, or 0 if there is none yet.
    Versions(u64),
    Catalog(Arc<CatalogEntry>),
    /// A metadata file was named, which can only be read.
    None,
}

/// A file of the current snapshot.
pub struct LiveFile {
    /// Its path in [`Table::folder`].
    pub path: String,
    /// Where it really is.
    pub url: String,
    /// Its size.
    pub bytes: u64,
    /// The URL of the manifest that lists it.
    pub manifest: Arc<str>,
}

/// What became of a commit.
#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    /// It is the table's next version.
    Committed,
    /// Another came first.
    Lost,
}

impl Table {
    /// `None` if there is no Iceberg table at that place.
    ///
    /// # Errors
    /// If there is one that cannot be read.
    pub fn open(name: &Location) -> Result<Option<Self>> {
        let table = match name.catalog() {
            Some(entry) => entry
                .load()?
                .map(|metadata| Self::in_catalog(name, &entry, metadata))
                .transpose()?,
            None => versions::open(name)?,
        };
        match table.as_ref().map(|table| &table.metadata) {
            Some(Metadata { format_version: version @ 4.., .. }) => Err(ReadError::damaged(
                name,
                format!(
                    "it has Iceberg's format version {version}, which this release cannot read"
                ),
            )),
            Some(own)
                if own.schema().is_none()
                    || (own.current().is_none() && own.current_snapshot_id > Some(0)) =>
            {
                Err(ReadError::damaged(
                    name,
                    "its Iceberg metadata lacks its current schema or snapshot",
                ))
            }
            _ => Ok(table),
        }
    }

    /// A table that the first commit will create. A catalog chooses its folder now.
    ///
    /// # Errors
    /// If the catalog refuses.
    pub fn begin(name: &Location) -> Result<Self> {
        let Some(entry) = name.catalog() else {
            let (root, metadata) = (name.clone(), Metadata::default());
            return Ok(Self { name: name.clone(), root, metadata, pointer: Pointer::Versions(0) });
        };
        let Metadata { table_uuid, location, .. } = entry.stage()?;
        Self::in_catalog(name, &entry, Metadata { table_uuid, location, ..Metadata::default() })
    }

    fn in_catalog(name: &Location, entry: &Arc<CatalogEntry>, metadata: Metadata) -> Result<Self> {
        let (root, pointer) =
            (Location::parse(plain(&metadata.location).as_ref())?, Pointer::Catalog(entry.clone()));
        Ok(Self { name: name.clone(), root, metadata, pointer })
    }

    /// The place that its metadata names, if its folder is no longer there.
    pub fn moved_from(&self) -> Option<&str> {
        let location = &*self.metadata.location;
        let is_here = || {
            Location::parse(plain(location).as_ref())
                .is_ok_and(|own| plain(&own.address()) == plain(&self.root.address()))
        };
        (matches!(self.pointer, Pointer::Versions(1..)) && !is_here()).then_some(location)
    }

    /// Why it cannot be changed from here, if so.
    pub fn why_read_only(&self) -> Option<String> {
        match self.pointer {
            Pointer::None => Some(
                "it is one version of a table: name the table's folder, or give `catalog=`".into(),
            ),
            _ => self.moved_from().map(|location| format!(
                "it was moved or copied from {location}, and engines still read the files there: write it to a new place"
            )),
        }
    }

    /// Makes `next` the metadata, if this is still the current version. Where an answer leaves that in
    /// doubt, `is_done` tells it from what is current then.
    ///
    /// # Errors
    /// If it is refused, or it is not known whether it was made.
    pub fn commit(&self, next: Metadata, is_done: &dyn Fn(&Metadata) -> bool) -> Result<Outcome> {
        match &self.pointer {
            Pointer::Versions(version) => versions::commit(self, *version, next, is_done),
            Pointer::Catalog(entry) => entry.commit(&self.metadata, &next, is_done),
            Pointer::None => Err(ReadError::damaged(&self.name, "it can only be read")),
        }
    }

    /// Completes a commit whose writer was killed before it had told readers.
    ///
    /// # Errors
    /// If the hint cannot be written.
    pub fn repair_hint(&self) -> Result<()> {
        match self.pointer {
            Pointer::Versions(version @ 1..) => versions::point_at(&self.root, version),
            _ => Ok(()),
        }
    }

    /// The URL of a path in its folder.
    pub fn url_of(&self, path: &str) -> String {
        format!("{}/{path}", self.metadata.location.trim_end_matches('/'))
    }

    /// The path of a URL in its folder, if it lies there.
    pub fn path_of(&self, url: &str) -> Option<String> {
        let url = plain(url);
        let path = url.strip_prefix(plain(&self.metadata.location).as_ref())?.strip_prefix('/')?;
        path.split('/').all(|part| !matches!(part, "" | "." | "..")).then(|| path.to_owned())
    }

    /// The file at a URL of its metadata. A table that was moved has taken its files along.
    fn locate(&self, url: &str) -> Result<Location> {
        if let Some(path) = self.path_of(url) {
            return Ok(self.root.join(&path));
        }
        // A table in a store must not lead its reader to this machine's files, or to any other server.
        let place = |url: &str| plain(url).split_once("://").map(|(scheme, _)| scheme.to_owned());
        match place(url) == place(&self.root.to_string()) {
            true => Location::parse(plain(url).as_ref()),
            false => Err(ReadError::damaged(
                &self.name,
                format!("its file {url} is in another kind of storage"),
            )),
        }
    }

    /// A manifest, or a list of those.
    ///
    /// # Errors
    /// If it is missing or damaged.
    pub fn read_avro(&self, url: &str) -> Result<AvroFile> {
        let file = self.locate(url)?;
        let bytes = file
            .read()?
            .ok_or_else(|| ReadError::io(&file, std::io::ErrorKind::NotFound.into()))?;
        AvroFile::parse(&bytes).map_err(|reason| ReadError::damaged(&file, reason))
    }

    /// The earlier versions of its metadata that can still be read, the newest first.
    pub fn earlier_versions(&self) -> impl Iterator<Item = Result<Metadata>> {
        let read = |entry: &serde_json::Value| {
            let file = self.locate(entry["metadata-file"].as_str().unwrap_or_default())?;
            file.read()?.map(|bytes| versions::parse(&file, bytes)).transpose()
        };
        self.metadata.metadata_log.iter().rev().filter_map(move |entry| read(entry).transpose())
    }

    /// The entries of the current snapshot's list of manifests.
    ///
    /// # Errors
    /// If it cannot be read.
    pub fn manifests(&self) -> Result<Vec<Datum>> {
        let list = self.metadata.current().map(|snapshot| self.read_avro(&snapshot.manifest_list));
        Ok(list.transpose()?.unwrap_or_default().rows)
    }

    /// The files of the current snapshot, in the order of their paths. `each` also gets their `data_file` records.
    ///
    /// # Errors
    /// If a manifest cannot be read, or the files alone would not give the table's rows.
    pub fn files(&self, each: &mut dyn FnMut(&LiveFile, &Datum)) -> Result<Vec<LiveFile>> {
        let refuse = |what: &str, advice: &str| {
            let reason =
                format!("this Iceberg table has {what}, which geoshard does not read: {advice}");
            Err(ReadError::damaged(&self.name, reason))
        };
        let mut files = Vec::new();
        for listed in self.manifests()? {
            let manifest = Arc::<str>::from(listed["manifest_path"].text());
            for entry in self.read_avro(&manifest)?.rows {
                let file = &entry["data_file"];
                let (url, format) = (file["file_path"].text(), file["file_format"].text());
                if entry["status"].integer() == Some(DELETED) {
                    continue;
                } else if file["content"].integer() > Some(0) {
                    let advice = "apply them with its engine, as Spark's rewrite_data_files does with \
                        'rewrite-all' and 'remove-dangling-deletes'";
                    return refuse("delete files", advice);
                } else if !format.eq_ignore_ascii_case("parquet") {
                    return refuse(&format!("files in {format}"), "write them again as Parquet");
                } else if file["key_metadata"] != Datum::Null {
                    return refuse("encrypted files", "export its rows with its engine");
                }
                let own =
                    self.path_of(url).and_then(|path| Some(path.strip_prefix("data/")?.to_owned()));
                // Other writers' directories are no Hive keys.
                let path = own.filter(|path| commit_id(path).is_some());
                let path = path.unwrap_or_else(|| {
                    format!("{OTHERS}{:032x}.parquet", xxh3_128(url.as_bytes()))
                });
                let bytes = file["file_size_in_bytes"].integer().unwrap_or(0).cast_unsigned();
                each(
                    files.push_mut(LiveFile {
                        path,
                        url: url.to_owned(),
                        bytes,
                        manifest: manifest.clone(),
                    }),
                    file,
                );
            }
        }
        files.sort_by(|a, b| a.path.cmp(&b.path));
        match files.windows(2).any(|pair| pair[0].path == pair[1].path) {
            true => refuse("a file that was added twice", "compact it with its engine"),
            false => Ok(files),
        }
    }

    /// A folder that has just these files, each with the table's present names for its columns.
    ///
    /// # Errors
    /// If one is out of reach.
    pub fn folder<'a>(
        &self,
        files: impl IntoIterator<Item = (&'a str, &'a LiveFile)>,
    ) -> Result<Location> {
        let located = files.into_iter().map(|(path, file)| {
            Ok((Listed::new(path.to_owned(), file.bytes), self.locate(&file.url)?))
        });
        let columns = Arc::new(Columns::of(&self.metadata));
        Ok(Location::of_snapshot(&self.name, &self.root, located.collect::<Result<_>>()?, columns))
    }

    /// The folder of all the current snapshot's files.
    ///
    /// # Errors
    /// As [`files`](Self::files).
    pub fn current_folder(&self) -> Result<Location> {
        let (files, mut view) = (self.files(&mut |_, _| ())?, self.clone());
        // A snapshot that was made current again after the table was replaced has no values under the later ids.
        if let Some(current) = self.metadata.current()
            && let Some(schema) = self.metadata.schema_of(current)
            && self.metadata.snapshots.iter().any(|own| {
                own.parent_snapshot_id.is_none() && own.sequence_number > current.sequence_number
            })
        {
            view.metadata.current_schema_id = schema.schema_id;
        }
        view.folder(files.iter().map(|file| (&*file.path, file)))
    }
}

/// Engines spell one place in several ways.
fn plain(url: &str) -> std::borrow::Cow<'_, str> {
    let url = url.trim_end_matches('/');
    match url.split_once(':') {
        Some(("file", path)) => format!("/{}", path.trim_start_matches('/')).into(),
        Some(("s3a" | "s3n", rest)) => format!("s3:{rest}").into(),
        _ => url.into(),
    }
}
