//! What may be done at a lake's location, and how finished files become the lake.
//!
//! On disk a new lake is swapped in whole. An append, and any write to an object store, is
//! journalled instead: the manifest names the files that are not yet, or no longer, part of the lake.

mod staging_dir;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use geoshard_io::{Listed, Location, Table};
use staging_dir::StagingDir;

use super::{Mode, WriteOptions, inputs, workers};
use crate::error::{During, Result};
use crate::manifest::{AREAS, DataFile, MANIFEST, Manifest};
use crate::{LakeError, inventory};

pub(super) struct Target {
    lake: Location,
    mode: Mode,
    stored: Option<Manifest>,
    /// The files there that geoshard did not write.
    foreign: Vec<Listed>,
    /// `None` in a dry run.
    staging: Option<StagingDir>,
    scratch: PathBuf,
}

impl Target {
    /// Takes the lake's lock, undoes any interrupted write, and refuses what the mode does not allow.
    pub(super) fn open(lake: &Location, options: &WriteOptions) -> Result<Self> {
        let refuse = |reason: &str| Err(LakeError::Refused(format!("{lake} {reason}")));
        let appends = matches!(options.mode, Mode::Append | Mode::AppendAgain);
        let staging = (!options.dry_run).then(|| StagingDir::open(lake)).transpose()?;
        let mut foreign = lake.list()?;
        if foreign.first().is_some_and(|file| file.path.is_empty()) {
            return refuse("is a file, and a lake is a directory");
        }
        let mut stored = Manifest::load(lake)?;
        if let Some(manifest) = &mut stored {
            // A file of another size, or without our mark, has been put there since, whatever its name.
            let mut ours: HashSet<(&String, u64)> =
                manifest.files.iter().map(|file| (&file.path, file.bytes)).collect();
            let recorded = Vec::from_iter(
                foreign
                    .iter()
                    .filter(|file| {
                        options.mode == Mode::Overwrite && ours.contains(&(&file.path, file.size))
                    })
                    .cloned(),
            );
            let marks = inventory::read_footers(lake, &recorded, |footer| {
                footer.json("geoshard").is_object()
            });
            for (file, _) in
                recorded.iter().zip(marks).filter(|(_, mark)| !matches!(mark, Ok(true)))
            {
                ours.remove(&(&file.path, file.size));
            }
            let strays: HashSet<&String> = manifest.strays.iter().collect();
            foreign.retain(|file| {
                !ours.contains(&(&file.path, file.size))
                    && !strays.contains(&file.path)
                    && ![MANIFEST, AREAS].contains(&file.path.trim_end_matches(".new"))
            });
            if staging.is_some() && !manifest.strays.is_empty() {
                remove_strays(lake, manifest)?;
            }
        }
        // A manifest with no files is that of a first write that was interrupted.
        let exists = stored.as_ref().is_some_and(|manifest| !manifest.files.is_empty());
        if options.mode == Mode::Create && !options.dry_run && exists {
            return refuse("is already a lake: `overwrite=` replaces it, and `append=` adds to it");
        }
        if !exists
            && !foreign.is_empty()
            && (appends || (options.mode == Mode::Create && !options.dry_run))
        {
            return refuse(&format!(
                "has files such as {}, and is not a lake that geoshard wrote: choose an empty place",
                foreign[0].path
            ));
        }
        let scratch =
            staging.as_ref().map_or_else(std::env::temp_dir, |staging| staging.folder().to_owned());
        Ok(Self { lake: lake.clone(), mode: options.mode, stored, foreign, staging, scratch })
    }

    /// Refuses an overwrite that would put another tool's data out of reach, unless that data is the input.
    pub(super) fn check_overwrite(&self, table: &Table, notes: &mut Vec<String>) -> Result<()> {
        if self.mode != Mode::Overwrite {
            return Ok(());
        }
        let real = |file: &Location| file.local_path().and_then(|path| path.canonicalize().ok());
        let inputs: HashSet<PathBuf> = table.files().filter_map(|(file, _)| real(file)).collect();
        let is_input = |file: &&Listed| {
            file.looks_like_parquet()
                && real(&self.lake.join(&file.path)).is_some_and(|path| inputs.contains(&path))
        };
        // Another tool's lake has only data and markers such as `_SUCCESS`. Any other folder is someone's own.
        let is_input_lake = self.foreign.iter().any(|file| is_input(&file));
        let may_stay = |file: &Listed| self.stored.is_some() || (is_input_lake && file.is_hidden());
        match self
            .foreign
            .iter()
            .filter(|file| file.looks_like_parquet() || !may_stay(file))
            .find(|file| !is_input(file))
        {
            Some(file) => Err(LakeError::Refused(format!(
                "{} has files that geoshard did not write, such as {}, and it never deletes those: move them, or choose another place",
                self.lake, file.path
            ))),
            None => {
                let visible = self
                    .foreign
                    .iter()
                    .find(|file| !file.looks_like_parquet() && !file.is_hidden());
                notes.extend(visible.map(|file| {
                    format!(
                        "Files that are not geoshard's, such as {}, stay in the lake.",
                        file.path
                    )
                }));
                Ok(())
            }
        }
    }

    pub(super) fn appending_to(&self) -> Option<&Manifest> {
        self.stored.as_ref().filter(|manifest| {
            matches!(self.mode, Mode::Append | Mode::AppendAgain) && !manifest.files.is_empty()
        })
    }

    /// What a later append must not add again. A lake that is rewritten from itself keeps its own.
    pub(super) fn fingerprints(&self, table: &Table) -> Vec<String> {
        match &self.stored {
            _ if matches!(self.mode, Mode::Append | Mode::AppendAgain) => {
                inputs::fingerprints(table)
            }
            Some(stored) if inputs::reads_lake(table, &self.lake, stored) => {
                stored.appended.clone()
            }
            _ => Vec::new(),
        }
    }

    fn swaps(&self) -> bool {
        self.lake.local_path().is_some() && self.appending_to().is_none()
    }

    pub(super) fn generation(&self) -> u32 {
        self.stored.as_ref().filter(|_| !self.swaps()).map_or(0, |manifest| manifest.generation + 1)
    }

    /// Where rows may spill.
    pub(super) fn scratch(&self) -> &Path {
        &self.scratch
    }

    /// Where the new files are written.
    pub(super) fn staged_files(&mut self) -> Result<&Path> {
        self.staging
            .as_ref()
            .map(StagingDir::files)
            .ok_or("this is a dry run")
            .during("write", &self.lake)
    }

    /// Where tasks on other machines stage their files, for a lake on disk.
    pub(super) fn folder_for_tasks(&self) -> PathBuf {
        self.scratch.join(staging_dir::TASKS)
    }

    /// Makes the added files the lake, or part of it. They are in the staging directory, unless `elsewhere` says
    /// where each is. `areas` is the text of the boundaries' file.
    pub(super) fn publish(
        &mut self,
        manifest: &mut Manifest,
        added: &[DataFile],
        elsewhere: Option<&[Location]>,
        areas: Option<String>,
    ) -> Result<Option<String>> {
        manifest.files.extend_from_slice(added);
        manifest.files.sort_by(|a, b| a.path.cmp(&b.path));
        let (swaps, staged) = (self.swaps(), Location::from(self.staged_files()?.to_owned()));
        let move_to = |folder: &Location| {
            // A store copies each object by itself, so many can be under way.
            let at_once = if elsewhere.is_some() { 16 } else { 1 };
            workers::run(added.len(), at_once, |index| {
                let path = &added[index].path;
                let source = elsewhere.map_or_else(|| staged.join(path), |all| all[index].clone());
                folder.join(path).move_from(&source).during("write to", folder)
            })
        };
        if let Some(staging) = self.staging.as_mut().filter(|_| swaps) {
            elsewhere.map(|_| move_to(&staged)).transpose()?;
            areas
                .map_or(Ok(()), |text| staged.join(AREAS).write(text.as_bytes()))
                .during("write in", &staged)?;
            manifest.save(&staged)?;
            return staging.swap(&self.foreign);
        }

        let lake = &self.lake;
        let mut journal =
            self.stored.clone().unwrap_or_else(|| Manifest::new(manifest.layout.clone()));
        journal.strays = added.iter().map(|file| file.path.clone()).collect();
        if let Some(file) = self.foreign.iter().find(|file| journal.strays.contains(&file.path)) {
            return Err(LakeError::Refused(format!(
                "{lake} has {}, which geoshard did not write and would replace",
                file.path
            )));
        }
        journal.save(lake)?;
        let moved = move_to(lake).and_then(|_| {
            areas
                .map_or(Ok(()), |text| lake.join(AREAS).write(text.as_bytes()))
                .during("write to", lake)
        });
        // If this fails too, the journal stays, and the next write undoes it.
        moved.inspect_err(|_| drop(remove_strays(lake, &mut journal)))?;

        let kept: HashSet<&String> = manifest.files.iter().map(|file| &file.path).collect();
        let strays = journal
            .files
            .iter()
            .map(|file| &file.path)
            .filter(|path| !kept.contains(path))
            .cloned()
            .collect();
        let mut committed = manifest.clone();
        committed.strays = strays;
        committed.save(lake)?;
        if !committed.strays.is_empty() {
            remove_strays(lake, &mut committed)?;
        }
        Ok(None)
    }
}

fn remove_strays(lake: &Location, manifest: &mut Manifest) -> Result<()> {
    manifest
        .strays
        .iter()
        .try_for_each(|path| lake.join(path).remove())
        .during("remove old files from", lake)?;
    manifest.strays.clear();
    manifest.save(lake)
}
