//! Which files of a directory, a glob or a zip archive are data.

use std::io;
use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};

use crate::options::ending;
use crate::{Input, InputFormat, Listed, Location, ReadError, other_formats};

/// These go with a data file, and need no note.
const COMPANIONS: [&str; 13] = [
    "dbf",
    "shx",
    "prj",
    "cpg",
    "sbn",
    "sbx",
    "qix",
    "qmd",
    "qpj",
    "csvt",
    "gpkg-wal",
    "gpkg-shm",
    "gpkg-journal",
];
/// JSON whose name ends so describes the data beside it.
const DESCRIPTIONS: [&str; 6] = [
    "metadata.json",
    ".meta.json",
    "datapackage.json",
    "manifest.json",
    "schema.json",
    "readme.json",
];
pub(super) const MANIFEST: &str = "_geoshard.json";

pub(super) fn is_companion(file: &Listed) -> bool {
    COMPANIONS.contains(&&*ending(&file.path)) || file.path.ends_with(".shp.xml")
}

fn format(file: &Listed) -> Option<InputFormat> {
    let path = file.path.to_lowercase();
    InputFormat::of_name(&path).filter(|_| !DESCRIPTIONS.iter().any(|name| path.ends_with(name)))
}

/// The files to read, and the others.
pub(super) fn of_directory(
    root: &Input,
    listed: Vec<Listed>,
    is_glob: bool,
) -> (Vec<Listed>, Vec<Listed>) {
    let lakes = Vec::from_iter(
        listed
            .iter()
            .filter_map(|file| file.path.strip_suffix(MANIFEST))
            .filter(|lake| lake.ends_with('/'))
            .map(String::from),
    );
    let is_in_lake = |file: &Listed| lakes.iter().any(|lake| file.path.starts_with(lake));
    let is_parquet = |file: &Listed| format(file) == Some(InputFormat::Parquet);
    let is_known = |file: &Listed| format(file).is_some() || ending(&file.path) == "zip";
    // Athena writes Parquet with no ending. The first such file speaks for all.
    let is_bare_parquet =
        listed.iter().find(|file| file.looks_like_parquet() && !is_known(file)).is_some_and(
            |file| root.join(&file.path).read_range(0..4).is_ok_and(|start| start == b"PAR1"),
        );
    let is_table =
        |file: &Listed| is_parquet(file) || (is_bare_parquet && file.looks_like_parquet());
    let given = root.options().format;
    let is_named = is_glob || given.is_some_and(|given| given != InputFormat::Parquet);
    // The first rule that takes any file decides. Beside Parquet, text is a manifest or a log, and a lake
    // beside text is what was made of it.
    let rules: [&dyn Fn(&Listed) -> bool; 6] = [
        &|file| is_named && given.is_some() && format(file) == given,
        &|file| !is_named && is_table(file) && !is_in_lake(file),
        &|file| {
            given.is_none() && (is_known(file) || is_table(file)) && (is_glob || !is_in_lake(file))
        },
        &|file| given.is_some() && ending(&file.path) == "zip",
        &|file| is_named && !is_companion(file) && !is_table(file),
        &is_table,
    ];
    let takes = |rule: &dyn Fn(&Listed) -> bool, file: &Listed| !file.is_hidden() && rule(file);
    let rule = rules.into_iter().find(|rule| listed.iter().any(|file| takes(rule, file)));
    listed.into_iter().partition(|file| rule.is_some_and(|rule| takes(rule, file)))
}

/// For an address with wildcards, the directory before the first, and the files there that match or lie in a match.
pub(super) fn of_glob(pattern: &Location) -> Result<Option<(Location, Vec<Listed>)>, ReadError> {
    let address = pattern.to_string();
    let first = address.find(['*', '?', '[']).filter(|_| !address.starts_with("http"));
    let Some(first) = first else { return Ok(None) };
    let (folder, rest) =
        address.split_at(address[..first].rfind(std::path::is_separator).map_or(0, |at| at + 1));
    let refuse =
        |error| ReadError::damaged(pattern, format!("it is no file, and no glob: {error}"));
    let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
    if pattern.local_path().is_none() {
        let (root, wanted) = (Location::parse(folder)?, Pattern::new(rest).map_err(refuse)?);
        let mut listed = root.list()?;
        listed.retain(|file| {
            Path::new(&file.path).ancestors().any(|path| wanted.matches_path_with(path, options))
        });
        return Ok(Some((root, listed)));
    }
    let (root, mut listed) = (Location::from(PathBuf::from(folder)), Vec::new());
    for path in glob::glob_with(&(Pattern::escape(folder) + rest), options).map_err(refuse)? {
        let path = path.map_err(|error| ReadError::io(pattern, io::Error::other(error)))?;
        // It drops the `./` that a pattern starts with.
        let bare = Path::new(folder).strip_prefix(".").unwrap_or(Path::new(folder));
        let relative = path.strip_prefix(folder).or(path.strip_prefix(bare)).unwrap_or(&path);
        let relative = relative.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
        listed.extend(root.join(&relative).list()?.into_iter().map(|file| Listed {
            path: format!("{relative}/{}", file.path).trim_end_matches('/').to_owned(),
            ..file
        }));
    }
    listed.sort();
    listed.dedup();
    Ok(Some((root, listed)))
}

/// The one data set of an archive, or the one that the options name.
pub(super) fn of_zip(archive: &Input) -> Result<(Listed, Input), ReadError> {
    let (members, mut options) = (archive.zip_members()?, archive.options().clone());
    let among = |is_wanted: &dyn Fn(&Listed) -> bool| {
        Vec::from_iter(members.iter().filter(|(file, _)| is_wanted(file)))
    };
    let mut sets = among(&|file| {
        format(file).is_some_and(|own| options.format.is_none_or(|given| own == given))
    });
    if sets.is_empty() && options.format.is_some() {
        sets = among(&|file| !is_companion(file));
    }
    let is_package =
        matches!(sets[..], [(only, _)] if format(only) == Some(InputFormat::GeoPackage));
    let names =
        Vec::from_iter(sets.iter().take(40).map(|(file, _)| format!("{:?}", file.path))).join(", ");
    if let Some(layer) = options.layer.take_if(|_| !is_package) {
        let is_named = |file: &Listed| {
            let name = file.path.rsplit('/').next().unwrap_or_default();
            [name, name.rsplit_once('.').map_or(name, |(stem, _)| stem)]
                .iter()
                .any(|own| own.eq_ignore_ascii_case(&layer))
        };
        sets.retain(|(file, _)| is_named(file));
        sets = Some(among(&|file| file.path == layer))
            .filter(|exact| !exact.is_empty())
            .unwrap_or(sets);
        if sets.is_empty() {
            return Err(ReadError::damaged(
                archive,
                format!("it has no data set {layer:?}; it has {names}"),
            ));
        }
    }
    let reason = match sets[..] {
        [(listed, member)] => return Ok((listed.clone(), member.clone().read_as(options))),
        [] => other_formats::among(members.iter().map(|(file, _)| &*file.path)).unwrap_or_else(|| {
            "none of its files has the name of a format that geoshard reads: give `input_format=`".to_owned()
        }),
        _ => format!("it has several data sets, so choose one with `layer=`: {names}"),
    };
    Err(ReadError::damaged(archive, reason))
}
