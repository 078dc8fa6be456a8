//! Places that only an Iceberg table's metadata gives: its name in a catalog, a snapshot, and a file of that.

use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

use super::{Backend, Listed, Location};
use crate::ReadError;
use crate::iceberg::{CatalogEntry, Columns};

#[derive(Clone)]
struct InTable {
    /// A file, the table's name, or nothing but its entry in a catalog.
    shown: Option<Location>,
    kind: Kind,
}

#[derive(Clone)]
enum Kind {
    Name(Arc<CatalogEntry>),
    /// The table's real folder, and the snapshot's files in the order of their paths.
    Snapshot(Location, Arc<[(Listed, Location)]>, Arc<Columns>),
    File(Arc<Columns>),
}

impl Location {
    /// The Iceberg table `NAMESPACE.TABLE` of the REST catalog at a URL, which may end with `?warehouse=NAME`.
    /// Its credentials come from the environment.
    ///
    /// # Errors
    /// If either is not of that form.
    pub fn in_catalog(url: &str, table: &str) -> Result<Self, ReadError> {
        let (url, query) = url.split_at(url.find('?').unwrap_or(url.len()));
        Self::of_entry(&format!("{url}/{}{query}", crate::Request::escaped(table)))
    }

    pub(super) fn of_entry(address: &str) -> Result<Self, ReadError> {
        let entry = CatalogEntry::parse(address)
            .map_err(|reason| ReadError::damaged("the catalog", reason))?;
        Ok(Self::on(InTable { shown: None, kind: Kind::Name(entry.into()) }))
    }

    pub(crate) fn of_snapshot(
        name: &Self,
        root: &Self,
        mut files: Vec<(Listed, Self)>,
        columns: Arc<Columns>,
    ) -> Self {
        files.sort_by(|a, b| a.0.cmp(&b.0));
        Self::on(InTable {
            shown: Some(name.clone()),
            kind: Kind::Snapshot(root.clone(), files.into(), columns),
        })
    }

    /// Whether it names a table in a catalog.
    pub fn is_in_catalog(&self) -> bool {
        self.catalog().is_some()
    }

    /// Whether it stands for the files of one snapshot of an Iceberg table.
    #[doc(hidden)]
    pub fn is_snapshot(&self) -> bool {
        self.0.is_snapshot()
    }

    pub(crate) fn catalog(&self) -> Option<Arc<CatalogEntry>> {
        self.0.catalog()
    }

    /// Those of its table, if it is a file of one.
    pub(crate) fn table_columns(&self) -> Option<&Columns> {
        self.0.table_columns()
    }

    pub(crate) fn may_be_folder(&self) -> bool {
        self.0.may_be_folder()
    }
}

impl InTable {
    fn file(&self) -> io::Result<&Location> {
        self.shown
            .as_ref()
            .filter(|_| matches!(self.kind, Kind::File(_)))
            .ok_or(io::ErrorKind::NotFound.into())
    }
}

impl Backend for InTable {
    fn local_path(&self) -> Option<&Path> {
        self.file().ok()?.local_path()
    }

    fn join(&self, relative: &str) -> Location {
        let Kind::Snapshot(root, files, columns) = &self.kind else {
            return Location::on(self.clone());
        };
        match files.binary_search_by(|(file, _)| file.path.as_str().cmp(relative)) {
            Ok(at) => Location::on(Self {
                shown: Some(files[at].1.clone()),
                kind: Kind::File(columns.clone()),
            }),
            Err(_) => root.join(relative),
        }
    }

    fn address(&self) -> Option<String> {
        match &self.kind {
            Kind::Name(entry) => Some(entry.address()),
            _ => self.shown.as_ref().map(Location::address),
        }
    }

    fn list(&self) -> io::Result<Vec<Listed>> {
        match &self.kind {
            Kind::Name(_) => Ok(Vec::new()),
            Kind::Snapshot(_, files, _) => Ok(files.iter().map(|(file, _)| file.clone()).collect()),
            Kind::File(_) => self.file()?.0.list(),
        }
    }

    fn read(&self, range: Option<Range<u64>>) -> io::Result<Vec<u8>> {
        self.file()?.0.read(range)
    }

    fn open(&self, range: Option<Range<u64>>) -> io::Result<File> {
        self.file()?.0.open(range)
    }

    fn is_snapshot(&self) -> bool {
        matches!(self.kind, Kind::Snapshot(..))
    }

    fn catalog(&self) -> Option<Arc<CatalogEntry>> {
        if let Kind::Name(entry) = &self.kind { Some(entry.clone()) } else { None }
    }

    fn table_columns(&self) -> Option<&Columns> {
        if let Kind::File(columns) = &self.kind { Some(columns) } else { None }
    }
}

impl fmt::Display for InTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.kind {
            Kind::Name(entry) => entry.fmt(f),
            _ => self.shown.iter().try_for_each(|shown| shown.fmt(f)),
        }
    }
}
