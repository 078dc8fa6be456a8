//! Commits in an object store, where conditional puts take the place of a lock.
//!
//! Of the writers that follow one commit, only one can create the next journal. Its files are then copied
//! into place, the manifest is replaced if it is unchanged, and the old files are deleted. Each step may be
//! run twice, and by anyone. So readers never see a loser's rows, and no one waits for a writer that was killed.

use std::collections::HashSet;
use std::path::Path;

use geoshard_io::{Location, Version};
use tempfile::TempDir;

use super::{Journal, PENDING, STAGED_AREAS, name_of};
use crate::LakeError;
use crate::commit::{
    ABANDONED_SECONDS, Attempt, Commit, MARKER, TableFormat, age_of, conditional_puts,
    next_generation,
};
use crate::error::{During, Result};
use crate::manifest::{AREAS, MANIFEST, Manifest};
use crate::write::workers;

/// A store copies and deletes each object by itself, so many requests can be under way.
const AT_ONCE: usize = 16;

/// An upload holds a piece of its file in memory.
const UPLOADS_AT_ONCE: usize = 4;

/// S3 copies no larger object in one request.
const LARGEST_FILE: u64 = 5 << 30;

pub(super) struct Bucket {
    lake: Location,
    pending: Location,
    id: String,
    staging: TempDir,
    is_uploaded: bool,
    /// Whether a journal may name its staged files, which must then stay.
    may_have_won: bool,
}

fn journal_name(generation: u64) -> String {
    format!("commit-{generation}.json")
}

fn manifest_name(generation: u64) -> String {
    format!("manifest-{generation}.staged")
}

impl Bucket {
    pub(super) fn open(lake: &Location, id: &str) -> Result<Self> {
        let staging = tempfile::Builder::new().prefix("geoshard-stage").tempdir();
        let bucket = Self {
            lake: lake.clone(),
            pending: lake.join(PENDING),
            id: id.to_owned(),
            staging: staging.during("create", "a temporary directory")?,
            is_uploaded: false,
            may_have_won: false,
        };
        conditional_puts::check(lake, &bucket.shared_staging().join(MARKER)).map(|()| bucket)
    }

    fn read_manifest(&self) -> Result<Option<(Manifest, Version)>> {
        let file = self.lake.join(MANIFEST);
        let parse = |(bytes, version): (Vec<u8>, _)| Ok((Manifest::parse(bytes, &file)?, version));
        file.read_versioned()?.map(parse).transpose()
    }

    /// Puts a decided commit's files and manifest in place, unless someone else is faster.
    fn complete(
        &self,
        journal: &Journal,
        generation: u64,
        version: Option<&Version>,
    ) -> Result<()> {
        let (lake, staged) = (&self.lake, self.pending.join(&journal.id));
        let copy = |files: &[(String, String)]| {
            let copy = |index: usize| {
                let (path, name) = &files[index];
                lake.join(path).copy_from(&staged.join(name)).during("complete a commit to", lake)
            };
            workers::run(files.len(), AT_ONCE, copy).map(drop)
        };
        let areas = Vec::from_iter(journal.has_areas.then(|| (AREAS.into(), STAGED_AREAS.into())));
        // Engines take the first file's columns for all. So it is widened last, and before any new value comes.
        let (first, others) = journal.widened.split_at(journal.widened.len().min(1));
        let completed =
            [others, first, &journal.added, &areas].into_iter().try_for_each(copy).and_then(|()| {
                let manifest = staged.join(&manifest_name(generation)).read()?;
                let manifest = manifest
                    .ok_or("its staged manifest is gone")
                    .during("complete a commit to", lake)?;
                lake.join(MANIFEST)
                    .write_if(&manifest, version)
                    .during("complete a commit to", lake)
            });
        let is_lost = completed.is_err() && !self.is_staged(journal, generation)?;
        // Whoever completes it removes the staged files.
        let now = self.read_manifest()?.map(|(manifest, _)| manifest);
        match completed {
            // A slow copy may have brought back a file that a later commit had removed.
            _ if next_generation(now.as_ref()) != generation => {
                let now =
                    now.filter(|now| now.has_commit(&journal.id) && now.generation != generation);
                now.iter().try_for_each(|now| now.check_files(lake))?;
                let is_removed =
                    |path: &&String| now.as_ref().is_some_and(|now| now.file(path).is_none());
                self.remove_all(lake, &Vec::from_iter(journal.paths().filter(is_removed).cloned()))
            }
            // Something else has removed them, such as a lifecycle rule. It must not block the lake for good.
            _ if is_lost => {
                self.remove_all(
                    lake,
                    &Vec::from_iter(journal.added.iter().map(|(path, _)| path.clone())),
                )?;
                self.pending.join(&journal_name(generation)).remove().during("clear", &self.pending)
            }
            Ok(_) => Err("the store refuses to replace its manifest")
                .during("complete a commit to", lake),
            Err(error) => Err(error),
        }
    }

    fn is_staged(&self, journal: &Journal, generation: u64) -> Result<bool> {
        let staged: HashSet<String> =
            self.pending.join(&journal.id).list()?.into_iter().map(|file| file.path).collect();
        Ok(staged.contains(&manifest_name(generation))
            && journal.staged().all(|(_, name)| staged.contains(name)))
    }

    /// Removes what the commits up to `manifest` have left, and what was abandoned long ago.
    fn clear(&self, manifest: Option<&Manifest>) -> Result<()> {
        let listed = self.pending.list()?;
        for file in &listed {
            let number =
                file.path.strip_prefix("commit-").and_then(|rest| rest.strip_suffix(".json"));
            if number
                .and_then(|number| number.parse().ok())
                .is_none_or(|own: u64| own >= next_generation(manifest))
            {
                continue;
            }
            let file = self.pending.join(&file.path);
            let has_won = |journal: &Journal| {
                manifest.is_some_and(|manifest| manifest.has_commit(&journal.id))
            };
            if let Some(journal) = Journal::read(&file)?.filter(has_won) {
                self.remove_all(&self.lake, &journal.removed)?;
                self.remove_staged(&journal.id)?;
            }
            file.remove().during("clear", &self.pending)?;
        }
        // A journal that is not complete may name files of any age.
        if listed.iter().all(|file| file.path.contains('/')) {
            let mut ids =
                Vec::from_iter(listed.iter().filter_map(|file| Some(file.path.split_once('/')?.0)));
            ids.dedup();
            ids.retain(|id| age_of(id) > Some(ABANDONED_SECONDS));
            ids.into_iter().try_for_each(|id| self.remove_staged(id))?;
        }
        Ok(())
    }

    fn remove_all(&self, folder: &Location, paths: &[String]) -> Result<()> {
        let remove = |index: usize| {
            folder.join(&paths[index]).remove().during("remove old files from", &self.lake)
        };
        workers::run(paths.len(), AT_ONCE, remove).map(drop)
    }

    /// The marker goes first. So a task's late file is either listed here, or taken back by that task.
    fn remove_staged(&self, id: &str) -> Result<()> {
        let folder = self.pending.join(id);
        self.remove_all(&folder, &[MARKER.to_owned()])?;
        self.remove_all(&folder, &Vec::from_iter(folder.list()?.into_iter().map(|file| file.path)))
    }

    fn upload(&self, commit: &Commit) -> Result<()> {
        let staged = self.shared_staging();
        let mut new = commit.staged.iter().filter_map(|(path, _)| commit.next.file(path));
        if new.any(|file| file.bytes > LARGEST_FILE) {
            return Err(LakeError::Option(
                "a file in an object store may have at most 5GiB: lower `max_file_size=`".into(),
            ));
        }
        let upload = |index: usize| {
            let file = &commit.staged[index].1;
            let moved = file.local_path().map(|path| staged.join(&name_of(file)).move_in(path));
            moved.unwrap_or(Ok(())).during("write to", &self.lake)
        };
        workers::run(commit.staged.len(), UPLOADS_AT_ONCE, upload)?;
        let areas =
            commit.areas.as_ref().map(|text| staged.join(STAGED_AREAS).write(text.as_bytes()));
        areas.unwrap_or(Ok(())).during("write to", &self.lake)
    }
}

impl TableFormat for Bucket {
    fn current(&mut self) -> Result<Option<Manifest>> {
        loop {
            let (manifest, version) = self.read_manifest()?.unzip();
            self.clear(manifest.as_ref())?;
            let generation = next_generation(manifest.as_ref());
            let file = self.pending.join(&journal_name(generation));
            let journal = Journal::read(&file)?;
            // Once the winner's journal is gone, a loser may have put its own there.
            let is_stale = || {
                Ok::<_, LakeError>(
                    next_generation(Manifest::load(&self.lake)?.as_ref()) != generation,
                )
            };
            match journal {
                None => return Ok(manifest),
                Some(_) if is_stale()? => {}
                Some(journal)
                    if journal.base.as_deref() == manifest.as_ref().and_then(Manifest::id) =>
                {
                    self.complete(&journal, generation, version.as_ref())?;
                }
                // It belongs to an earlier lake at this address.
                Some(_) => file.remove().during("clear", &self.pending)?,
            }
        }
    }

    fn staging(&self) -> &Path {
        self.staging.path()
    }

    fn shared_staging(&self) -> Location {
        self.pending.join(&self.id)
    }

    fn try_commit(&mut self, base: Option<&Manifest>, commit: &Commit) -> Result<Attempt> {
        if !std::mem::replace(&mut self.is_uploaded, true) {
            self.upload(commit)?;
        }
        let (staged, generation) = (self.shared_staging(), commit.next.generation);
        staged
            .join(&manifest_name(generation))
            .write(&commit.next.to_json().concat())
            .during("write to", &self.lake)?;
        let journal = Journal::new(base, commit);
        if !self.is_staged(&journal, generation)? {
            return Err(LakeError::Refused(format!(
                "files that were staged in {staged} have been removed"
            )));
        }
        self.may_have_won = true;
        // Its answer does not settle who won: a request that was sent twice loses to itself, and an old
        // journal's name is free again. The manifest's history does.
        self.pending
            .join(&journal_name(generation))
            .write_if(&journal.to_json(), None)
            .during("commit to", &self.lake)?;
        self.may_have_won = self.current()?.is_some_and(|manifest| manifest.has_commit(&self.id));
        Ok(if self.may_have_won { Attempt::Committed(None) } else { Attempt::Lost })
    }
}

impl Drop for Bucket {
    fn drop(&mut self) {
        if !self.may_have_won {
            // What cannot be removed now is removed once it counts as abandoned.
            let _ = self.remove_staged(&self.id);
        }
    }
}
