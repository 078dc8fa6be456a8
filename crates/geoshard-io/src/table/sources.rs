//! The files behind a table, and what each holds.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::Arc;

use arrow_schema::{DataType, Field, Fields};
use sha2::{Digest, Sha256};
use tempfile::TempPath;

use super::features::FeatureColumns;
use crate::{Footer, GeometryColumn, Listed, Location, ReadError, Reader, Rejected};

pub(super) struct Source {
    pub(super) name: Arc<str>,
    pub(super) location: Location,
    pub(super) identity: String,
    pub(super) format: Format,
    /// The columns that the table takes from the file itself.
    pub(super) fields: Fields,
    /// The columns that it takes from the file's directories.
    pub(super) keys: Vec<(String, Option<String>)>,
    pub(super) geometries: Vec<GeometryColumn>,
    pub(super) area_column: Option<String>,
    /// The rows and the bytes before compression of each. A text file is one.
    pub(super) row_groups: Vec<(u64, u64)>,
    _copy_of_pipe: Option<TempPath>,
}

pub(super) enum Format {
    Parquet { size: u64 },
    GeoJson(Arc<FeatureColumns>),
}

type OnRejected<'a> = &'a mut dyn FnMut(&[Rejected]) -> io::Result<()>;

pub(super) fn find(
    input: &Location,
    rejected: OnRejected<'_>,
    sources: &mut Vec<Source>,
    notes: &mut Vec<String>,
) -> Result<(), ReadError> {
    if let Some(pipe) = input.local_path().filter(|path| is_pipe(path)) {
        let name =
            if pipe == Path::new("-") { "standard input".to_owned() } else { input.to_string() };
        let (copy, listed) = copy_pipe(pipe).map_err(|cause| ReadError::io(&name, cause))?;
        let source = Source::open(name, copy.to_path_buf().into(), &listed, rejected)?;
        sources.push(Source { identity: listed.stamp, _copy_of_pipe: Some(copy), ..source });
        return Ok(());
    }
    let (files, others): (Vec<Listed>, Vec<Listed>) = input
        .list()?
        .into_iter()
        .partition(|file| file.path.is_empty() || (file.looks_like_parquet() && !file.is_hidden()));
    if files.is_empty() {
        let exists = !others.is_empty() || input.local_path().is_some_and(Path::exists);
        let cause =
            if exists { "it holds no Parquet file" } else { "there is no such file or directory" };
        return Err(ReadError::io(input, io::Error::new(io::ErrorKind::NotFound, cause)));
    }
    let skipped: Vec<&Listed> =
        others.iter().filter(|file| file.looks_like_parquet() || !file.is_hidden()).collect();
    if let Some(first) = skipped.first() {
        let (count, first) = (skipped.len(), &first.path);
        notes.push(format!("{input} has files that are hidden or not Parquet, and so are not read: {count}, such as {first}."));
    }
    for file in files {
        let location = input.join(&file.path);
        let mut source = Source::open(location.to_string(), location, &file, rejected)?;
        // Thousands of files usually share one list of columns.
        if let Some(last) = sources.last().filter(|last| last.fields == source.fields) {
            source.fields = last.fields.clone();
        }
        sources.push(source);
    }
    Ok(())
}

pub(crate) fn is_pipe(path: &Path) -> bool {
    path == Path::new("-") || path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir())
}

/// A table reads its input twice. The copy's stamp is a digest of its bytes.
fn copy_pipe(pipe: &Path) -> io::Result<(TempPath, Listed)> {
    let mut source: Box<dyn Read> =
        if pipe == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(pipe)?) };
    let (mut copy, mut digest, mut block) =
        (tempfile::NamedTempFile::new()?, Sha256::new(), Vec::new());
    while source.by_ref().take(1 << 20).read_to_end(&mut block)? > 0 {
        digest.update(&block);
        copy.write_all(&block)?;
        block.clear();
    }
    let stamp = digest.finalize().iter().map(|byte| format!("{byte:02x}")).collect();
    let listed = Listed { path: String::new(), size: copy.as_file().metadata()?.len(), stamp };
    Ok((copy.into_temp_path(), listed))
}

pub(crate) fn is_parquet(location: &Location, file: &Listed) -> Result<bool, ReadError> {
    let named_so = location.to_string().ends_with(".parquet");
    Ok(!file.path.is_empty()
        || named_so
        || (file.size >= 4 && location.read_range(0..4)? == b"PAR1"))
}

impl Source {
    fn open(
        name: String,
        location: Location,
        file: &Listed,
        rejected: OnRejected<'_>,
    ) -> Result<Self, ReadError> {
        let absolute = location.local_path().and_then(|path| path.canonicalize().ok());
        let whereabouts =
            absolute.map_or_else(|| location.to_string(), |path| path.display().to_string());
        let mut source = Self {
            name: name.into(),
            identity: format!("{whereabouts} {} {}", file.size, file.stamp),
            location,
            format: Format::Parquet { size: file.size },
            fields: Fields::empty(),
            keys: file.hive_keys(),
            geometries: Vec::new(),
            area_column: None,
            row_groups: Vec::new(),
            _copy_of_pipe: None,
        };
        if is_parquet(&source.location, file)? {
            source.describe_parquet(&Footer::read(&source.location, file.size)?)?;
        } else {
            let (columns, rows) = FeatureColumns::learn(source.text_reader()?, rejected)?;
            source.fields = columns.fields();
            source.geometries =
                vec![GeometryColumn::new(columns.geometry_name(), &serde_json::Value::Null)];
            source.row_groups = vec![(rows, file.size)];
            source.format = Format::GeoJson(columns.into());
        }
        Ok(source)
    }

    fn describe_parquet(&mut self, footer: &Footer) -> Result<(), ReadError> {
        self.geometries = footer.geometry_columns();
        let Some(primary) = self.geometries.first() else {
            return Err(ReadError::damaged(
                &self.name,
                "it has no geometry column: it is neither GeoParquet nor has a WKB column named geometry",
            ));
        };
        if let Some(crs) = primary.foreign_crs() {
            return Err(ReadError::damaged(
                &self.name,
                format!("the declared CRS {crs} is not WGS 84: reproject the data to EPSG:4326"),
            ));
        }
        // The spec's covering is one struct of four. Anything else may be the user's own columns.
        let is_covering = |field: &Field| {
            matches!(field.data_type(), DataType::Struct(sides) if sides.len() <= 6)
                && primary.covering.as_ref().is_some_and(|paths| {
                    paths.iter().all(|path| path.len() == 2 && path[0] == *field.name())
                })
        };
        let plain_geometry = |field: &Arc<Field>| match self
            .geometries
            .iter()
            .any(|column| column.name == *field.name())
        {
            true => Arc::new(Field::new(field.name(), DataType::Binary, true)),
            false => field.clone(),
        };
        self.fields = footer
            .schema()
            .fields()
            .iter()
            .filter(|field| !is_covering(field))
            .map(plain_geometry)
            .collect();

        let ours = footer.json("geoshard");
        let is_ours = |key: &str| {
            ours["keys"].as_array().is_some_and(|keys| keys.iter().any(|ours| ours == key))
        };
        self.keys.retain(|(key, _)| !is_ours(key) && self.fields.find(key).is_none());
        self.area_column = ours["area"].as_str().map(str::to_owned);
        let groups = footer.parquet().row_groups().iter();
        self.row_groups = groups
            .map(|group| (group.num_rows() as u64, group.total_byte_size().max(0) as u64))
            .collect();
        Ok(())
    }

    pub(super) fn text_reader(&self) -> Result<Reader, ReadError> {
        Reader::from_file(&*self.name, self.location.open(None)?)
    }

    pub(super) fn rows(&self) -> u64 {
        self.row_groups.iter().map(|(rows, _)| rows).sum()
    }

    pub(super) fn has_column(&self, name: &str) -> bool {
        self.fields.find(name).is_some() || self.keys.iter().any(|(key, _)| key == name)
    }
}
