//! The files that an input stands for.

use std::fs::File;
use std::io;
use std::path::Path;

use super::selection;
use crate::options::ending;
use crate::other_tables::{enclosing_table, refuse_other_table};
use crate::{Footer, Input, InputFormat, Listed, Location, ReadError, iceberg, other_formats};

/// One file of an input, as it was listed.
#[derive(Debug, Clone)]
pub struct InputFile {
    pub(super) input: Input,
    pub(super) listed: Listed,
    pub(super) footer: Option<Footer>,
    is_pipe: bool,
}

impl Input {
    /// Itself, the data files under it or those that it matches as a glob. A pipe is copied first, and a zip
    /// archive stands for its data set.
    ///
    /// # Errors
    /// If it is missing, or has no such file.
    #[doc(hidden)]
    pub fn files(&self, notes: &mut Vec<String>) -> Result<Vec<InputFile>, ReadError> {
        if self.pipe_name().is_some() {
            let input = self.rereadable()?;
            let listed = input.list()?.remove(0);
            return Ok(vec![InputFile { listed, input, footer: None, is_pipe: true }.unzipped()?]);
        }
        if let Some(table) = iceberg::Table::open(self)? {
            return self.files_in(&table.current_folder()?);
        } else if self.is_in_catalog() {
            return Err(ReadError::damaged(self, "its catalog has no such table"));
        }
        let listed = self.list()?;
        let exists = !listed.is_empty() || self.local_path().is_some_and(Path::exists);
        let glob = if exists { None } else { selection::of_glob(self)? };
        let is_glob = glob.is_some();
        let (root, listed) =
            glob.map_or((self.clone(), listed), |(root, listed)| (self.at(root), listed));
        refuse_other_table(&root, &listed)?;
        if let [file] = &listed[..]
            && file.path.is_empty()
        {
            if self.format() == Some(InputFormat::Parquet)
                && let Some((root, format)) = enclosing_table(self)
            {
                let note = format!(
                    "{root} is {format}. Its log is not read, so the files that are named may hold deleted rows."
                );
                notes.extend((!notes.contains(&note)).then_some(note));
            }
            return Ok(vec![self.file(file.clone()).unzipped()?]);
        }
        let (files, mut others) = selection::of_directory(&root, listed, is_glob);
        if files.is_empty() {
            let cause = match other_formats::among(others.iter().map(|file| &*file.path)) {
                Some(reason) => return Err(ReadError::damaged(self, reason)),
                None if others.iter().any(|file| file.path == selection::MANIFEST) => {
                    "the lake has no rows"
                }
                None if exists || !others.is_empty() => {
                    "it holds no file with the name of a format that geoshard reads: give `input_format=`"
                }
                None if is_glob => "no file matches it",
                None => "there is no such file or directory",
            };
            return Err(ReadError::io(self, io::Error::new(io::ErrorKind::NotFound, cause)));
        }
        others.retain(|file| {
            (file.looks_like_parquet() || !file.is_hidden()) && !selection::is_companion(file)
        });
        if let Some(first) = others.first() {
            let (count, first) = (others.len(), &first.path);
            notes.push(format!("{self} has files that are hidden or of another format, and so are not read: {count}, such as {first}."));
        }
        files.into_iter().map(|listed| root.file(listed).unzipped()).collect()
    }

    /// The files of an Iceberg table's snapshot, to be read with its options.
    ///
    /// # Errors
    /// If there are none.
    #[doc(hidden)]
    pub fn files_in(&self, snapshot: &Location) -> Result<Vec<InputFile>, ReadError> {
        let folder = self.at(snapshot.clone());
        match Vec::from_iter(snapshot.list()?.into_iter().map(|listed| folder.file(listed))) {
            files if files.is_empty() => Err(ReadError::damaged(self, "the table has no rows")),
            files => Ok(files),
        }
    }

    /// The file that is listed at or under it.
    #[doc(hidden)]
    pub fn file(&self, listed: Listed) -> InputFile {
        let file = self.join(&listed.path);
        // Text on disk is read through one handle, and may grow meanwhile.
        let file = if file.local_path().is_some() { file } else { file.pinned(&listed) };
        InputFile { input: self.at(file), listed, footer: None, is_pipe: false }
    }
}

impl InputFile {
    fn signature(&self) -> Result<Vec<u8>, ReadError> {
        match self.listed.size.min(16) {
            length if length == 0 || self.input.parsed().is_some() => Ok(Vec::new()),
            length => self.input.read_range(0..length),
        }
    }

    fn unzipped(self) -> Result<Self, ReadError> {
        let name = self.input.to_string();
        if let Some(reason) =
            other_formats::by_name(&name).filter(|_| self.input.options().format.is_none())
        {
            return Err(ReadError::damaged(name, reason));
        }
        let is_unnamed = self.listed.path.is_empty() && InputFormat::of_name(&name).is_none();
        if ending(&name) != "zip" && !(is_unnamed && self.signature()?.starts_with(b"PK\x03\x04")) {
            return Ok(self);
        }
        let (member, input) = selection::of_zip(&self.input)?;
        // The archive's own directories still give the keys.
        Ok(Self { input, listed: Listed { path: self.listed.path, ..member }, ..self })
    }

    /// By the options or its name, or else by its first bytes. Any other file is JSON.
    pub(crate) fn format(&self) -> Result<InputFormat, ReadError> {
        let by_name = InputFormat::of_name(&self.input.to_string());
        Ok(match self.input.format() {
            _ if !self.listed.path.is_empty() && by_name == Some(InputFormat::Parquet) => {
                InputFormat::Parquet
            }
            None | Some(InputFormat::Json) => {
                InputFormat::of_signature(&self.signature()?).unwrap_or(InputFormat::Json)
            }
            Some(named) => named,
        })
    }

    /// The layer or the array that its options choose, if they apply to it. Another choice gives other rows.
    pub fn chosen_part(&self) -> Option<&str> {
        let options = self.input.options();
        let (layer, path) = (options.layer.as_deref(), options.records_path.as_deref());
        match layer.or(path).and_then(|_| self.format().ok())? {
            InputFormat::GeoPackage => layer,
            InputFormat::Json => path,
            _ => None,
        }
    }

    /// Where it is, and how it is read.
    pub fn input(&self) -> &Input {
        &self.input
    }

    /// With the footer that was read of it, which a table then keeps, and does not read for each part.
    #[must_use]
    pub fn with_footer(self, footer: Footer) -> Self {
        Self { footer: Some(footer), ..self }
    }

    /// Whether its options give a projected CRS.
    pub fn is_read_as_projected(&self) -> bool {
        self.input.options().crs.as_ref().is_some_and(|crs| crs.is_projected())
    }

    /// The one or two columns that its options name for the geometry, if any.
    pub fn named_columns(&self) -> Vec<String> {
        let options = self.input.options();
        let pair = options.coordinate_columns.iter().flat_map(|(x, y)| [x, y]);
        pair.chain(&options.geometry_column).cloned().collect()
    }

    /// Its size, and its path under the input.
    pub fn listed(&self) -> &Listed {
        &self.listed
    }

    /// The Hive keys of its whole path, which are the same whatever directory above it was named.
    pub fn keys_in_path(&self) -> Vec<(String, Option<String>)> {
        let path = self.input.to_string();
        let whole =
            std::path::absolute(&path).ok().filter(|_| !self.is_pipe && !path.contains("://"));
        let path = whole
            .map_or(path, |whole| whole.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/"));
        Listed::new(path, 0).hive_keys()
    }

    /// Its URL or its real path. A pipe has none.
    pub fn address(&self) -> Option<String> {
        let part = self.chosen_part().map_or(String::new(), |part| format!("#{part}"));
        (!self.is_pipe).then(|| self.input.address() + &part)
    }

    /// Text that changes whenever its path, its size or its stamp does.
    pub fn identity(&self) -> String {
        let Listed { size, stamp, .. } = &self.listed;
        self.address().map_or_else(|| stamp.clone(), |address| format!("{address} {size} {stamp}"))
    }

    /// # Errors
    /// If it cannot be opened.
    pub fn open(&self) -> Result<File, ReadError> {
        self.input.open(None)
    }

    /// The files beside it that are read with it.
    ///
    /// # Errors
    /// If they cannot be opened.
    pub fn sidecars(&self) -> Result<Vec<File>, ReadError> {
        let endings: &[&str] = match self.input.format() {
            Some(InputFormat::Shapefile) => &["dbf", "prj", "cpg"],
            // It has the latest edits while an editor has the file open.
            Some(InputFormat::GeoPackage) if self.input.local_path().is_some() => &["gpkg-wal"],
            _ => &[],
        };
        let found = endings.iter().filter_map(|ending| self.input.beside(ending).transpose());
        found.map(|file| file?.open(None)).collect()
    }
}
