//! The files that an input stands for.

use std::fs::File;
use std::io;
use std::path::Path;

use crate::other_tables::{enclosing_table, refuse_other_table};
use crate::{Footer, Input, InputFormat, Listed, Location, ReadError};

/// What says what a Shapefile's shapes mean.
const SIDECARS: [&str; 3] = ["dbf", "prj", "cpg"];

/// One file of an input, as it was listed.
#[derive(Debug, Clone)]
pub struct InputFile {
    pub(super) input: Input,
    pub(super) listed: Listed,
    pub(super) footer: Option<Footer>,
    is_pipe: bool,
}

impl Input {
    /// Itself, or the Parquet files under it. A pipe is copied first.
    ///
    /// # Errors
    /// If it is missing, or is a directory with no such file.
    #[doc(hidden)]
    pub fn files(&self, notes: &mut Vec<String>) -> Result<Vec<InputFile>, ReadError> {
        if self.pipe_name().is_some() {
            let input = self.rereadable()?;
            return Ok(vec![InputFile {
                listed: input.list()?.remove(0),
                input,
                footer: None,
                is_pipe: true,
            }]);
        }
        let listed = self.list()?;
        refuse_other_table(self, &listed)?;
        if self.format() == Some(InputFormat::Parquet)
            && let Some((root, format)) = enclosing_table(self)
        {
            let note = format!(
                "{root} is {format}. Its log is not read, so the files that are named may hold deleted rows."
            );
            notes.extend((!notes.contains(&note)).then_some(note));
        }
        let (files, others): (Vec<Listed>, Vec<Listed>) = listed.into_iter().partition(|file| {
            file.path.is_empty() || (file.looks_like_parquet() && !file.is_hidden())
        });
        if files.is_empty() {
            let exists = !others.is_empty() || self.local_path().is_some_and(Path::exists);
            let cause = if exists {
                "it holds no Parquet file"
            } else {
                "there is no such file or directory"
            };
            return Err(ReadError::io(self, io::Error::new(io::ErrorKind::NotFound, cause)));
        }
        let skipped: Vec<&Listed> =
            others.iter().filter(|file| file.looks_like_parquet() || !file.is_hidden()).collect();
        if let Some(first) = skipped.first() {
            let (count, first) = (skipped.len(), &first.path);
            notes.push(format!("{self} has files that are hidden or not Parquet, and so are not read: {count}, such as {first}."));
        }
        Ok(files.into_iter().map(|listed| self.file(listed)).collect())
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

    /// Its URL or its real path. A pipe has none.
    pub fn address(&self) -> Option<String> {
        (!self.is_pipe).then(|| self.input.address())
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
        let endings =
            SIDECARS.iter().filter(|_| self.input.format() == Some(InputFormat::Shapefile));
        let found = endings.filter_map(|ending| self.input.beside(ending).transpose());
        found.map(|file| file?.open(None)).collect()
    }
}

impl Location {
    /// Its URL, or its path with every link followed.
    #[doc(hidden)]
    pub fn address(&self) -> String {
        let real = self.local_path().and_then(|path| path.canonicalize().ok());
        real.map_or_else(|| self.to_string(), |path| path.display().to_string())
    }
}
