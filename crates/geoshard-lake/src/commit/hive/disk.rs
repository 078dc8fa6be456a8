//! Commits on disk, under the lake's lock.
//!
//! A commit that replaces everything exchanges the lake's directory for a new one. Any other is decided
//! by moving its staged files into the lake, with their journal, and then changes one partition at a time.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use geoshard_io::Location;

use super::staging_dir::StagingDir;
use super::swap::{self, Change, sync_folder};
use super::{Journal, PENDING, STAGED_AREAS, name_of};
use crate::LakeError;
use crate::commit::{Attempt, Commit, TableFormat};
use crate::error::{During, Result};
use crate::manifest::{AREAS, By, MANIFEST, Manifest};

const JOURNAL: &str = "commit.json";
const STAGED_MANIFEST: &str = "manifest.staged";

/// Where a lake's directory cannot be exchanged, this file makes every query fail until the commit is complete.
pub(super) const BARRIER: &str = "commit-in-progress.parquet";
const BARRIER_TEXT: &str =
    "geoshard is replacing this lake. If it was killed, its next write completes that.\n";

pub(super) struct Disk {
    lake: Location,
    staging: StagingDir,
}

fn write_durably(path: &Path, pieces: &[&[u8]]) -> io::Result<()> {
    let mut file = File::create(path)?;
    pieces.iter().try_for_each(|piece| file.write_all(piece)).and_then(|()| file.sync_data())
}

impl Disk {
    pub(super) fn open(lake: &Location, path: &Path) -> Result<Self> {
        Ok(Self { lake: lake.clone(), staging: StagingDir::open(lake, path)? })
    }

    fn pending(&self) -> PathBuf {
        self.staging.lake().join(PENDING)
    }

    /// Puts all that the commit adds into one directory.
    fn gather(&self, commit: &Commit) -> io::Result<()> {
        let staged = self.staging.files();
        for (_, file) in &commit.staged {
            let elsewhere = file.local_path().filter(|path| !path.starts_with(staged));
            elsewhere.map_or(Ok(()), |path| fs::rename(path, staged.join(name_of(file))))?;
        }
        if let Some(text) = &commit.areas {
            write_durably(&staged.join(STAGED_AREAS), &[text.as_bytes()])?;
        }
        write_durably(
            &staged.join(STAGED_MANIFEST),
            &commit.next.to_json().each_ref().map(|piece| &**piece),
        )
    }

    /// Says whether it could.
    fn exchange_lake(&self, journal: &Journal, commit: &Commit) -> io::Result<bool> {
        let (lake, draft) = (self.staging.lake(), self.staging.draft());
        let mut change = Change::of(journal, self.staging.files());
        change.added.push((MANIFEST, STAGED_MANIFEST));
        change.added.extend(journal.has_areas.then_some((AREAS, STAGED_AREAS)));
        let keeps_areas =
            !journal.has_areas && matches!(commit.next.layout.partitioning, By::Area { .. });
        change.removed.extend(commit.set_aside.iter().map(String::as_str).chain([MANIFEST]));
        change.removed.extend((!keeps_areas).then_some(AREAS));
        change.build(lake, "", &draft)?;
        if !commit.set_aside.is_empty() {
            self.staging.keep_draft()?;
        }
        // An empty directory is replaced too. Its lock must pass to the one that takes its place.
        let _lock = File::open(&draft).inspect(|folder| drop(folder.try_lock()));
        let exchanged = fs::rename(&draft, lake).or_else(|_| swap::exchange(&draft, lake));
        match exchanged {
            Ok(()) => lake.parent().map_or(Ok(()), sync_folder).map(|()| true),
            Err(_) => self.staging.discard_draft().map(|()| false),
        }
    }

    fn decide(&self, journal: &Journal) -> io::Result<()> {
        let (lake, staged) = (self.staging.lake(), self.staging.files());
        write_durably(&staged.join(JOURNAL), &[&journal.to_json()])?;
        sync_folder(staged)?;
        fs::create_dir_all(lake)?;
        fs::rename(staged, self.pending())?;
        sync_folder(lake)
    }

    /// It may be run again from any point. The manifest comes last, so until then the rest is checked again.
    fn complete(&self, journal: &Journal) -> io::Result<()> {
        let (lake, pending) = (self.staging.lake(), self.pending());
        if pending.join(STAGED_MANIFEST).exists() {
            if journal.is_whole {
                write_durably(&lake.join(BARRIER), &[BARRIER_TEXT.as_bytes()])?;
            }
            Change::of(journal, &pending).apply(lake, &self.staging.draft())?;
            if pending.join(STAGED_AREAS).exists() {
                fs::rename(pending.join(STAGED_AREAS), lake.join(AREAS))?;
            }
            Location::from(lake.join(BARRIER)).remove()?;
            fs::rename(pending.join(STAGED_MANIFEST), lake.join(MANIFEST))?;
            sync_folder(lake)?;
        }
        fs::remove_dir_all(pending)
    }
}

impl TableFormat for Disk {
    fn current(&mut self) -> Result<Option<Manifest>> {
        let pending = self.pending();
        let completed = match Journal::read(&pending.join(JOURNAL).into())? {
            Some(journal) => self.complete(&journal),
            None if pending.exists() => fs::remove_dir_all(pending),
            None => Ok(()),
        };
        completed.during("complete a commit to", &self.lake)?;
        Manifest::load_for_commit(&self.lake)
    }

    fn staging(&self) -> &Path {
        self.staging.files()
    }

    fn shared_staging(&self) -> Location {
        self.staging.tasks().into()
    }

    /// The lock has kept every other writer out.
    fn try_commit(&mut self, base: Option<&Manifest>, commit: &Commit) -> Result<Attempt> {
        let (lake, journal) = (&self.lake, Journal::new(base, commit));
        self.gather(commit).during("write in", self.staging.files().display())?;
        if commit.is_whole
            && self.staging.may_exchange_lake()
            && self.exchange_lake(&journal, commit).during("put the new lake at", lake)?
        {
            let kept = self.staging.clear().during("remove old files from", lake)?;
            return Ok(Attempt::Committed(kept.map(|kept| {
                format!(
                    "geoshard did not write the old files, so it has not deleted them. They are in {}.",
                    kept.display()
                )
            })));
        }
        if !commit.set_aside.is_empty() {
            return Err(LakeError::Refused(format!(
                "{lake} cannot be moved aside, and geoshard never deletes files that it did not write: choose another place"
            )));
        }
        self.decide(&journal).during("commit to", lake)?;
        self.complete(&journal).during("complete a commit to", lake)?;
        Ok(Attempt::Committed(None))
    }
}
