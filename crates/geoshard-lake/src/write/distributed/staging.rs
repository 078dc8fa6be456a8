//! Where tasks leave their files: in the lake's file system or bucket.

use std::fs::File;
use std::io;
use std::path::PathBuf;

use geoshard_io::Location;
use serde::{Deserialize, Serialize};

use crate::LakeError;
use crate::commit::MARKER;
use crate::error::{During, Result};

#[derive(Serialize, Deserialize)]
pub(super) struct Staging {
    address: String,
    id: String,
}

pub(super) fn new_id() -> String {
    format!("{:032x}", fastrand::u128(..))
}

impl Staging {
    /// The lake's table format clears `folder` when the write ends.
    pub(super) fn open(folder: &Location, id: &str) -> Result<Self> {
        let staging = Self { address: folder.to_string(), id: id.to_owned() };
        let location = staging.location()?;
        location
            .local_path()
            .map_or(Ok(()), std::fs::create_dir_all)
            .during("create", &location)?;
        location.join(MARKER).write(staging.id.as_bytes()).during("write in", &location)?;
        Ok(staging)
    }

    pub(super) fn location(&self) -> Result<Location> {
        Ok(Location::parse(&self.address)?)
    }

    /// Fails unless this machine sees the staging directory of this very write.
    pub(super) fn check(&self) -> Result<()> {
        match self.location()?.join(MARKER).read()? {
            Some(id) if id == self.id.as_bytes() => Ok(()),
            _ => Err(LakeError::Refused(format!(
                "this task finds no write under way in {}: either it has ended, or that path is not shared by every machine",
                self.address
            ))),
        }
    }

    /// Stages each local file under its name. An attempt that outlives the write takes its files back.
    pub(super) fn put<'a>(&self, files: impl Iterator<Item = (PathBuf, &'a str)>) -> Result<()> {
        let (location, mut staged) = (self.location()?, Vec::new());
        let put = files.into_iter().try_for_each(|(file, name)| {
            let target = staged.push_mut(location.join(name));
            let Some(path) = target.local_path() else { return target.move_in(&file) };
            // This makes no folder, so it cannot bring back a staging directory that was cleared.
            let mut copy = File::create_new(path)?;
            io::copy(&mut File::open(file)?, &mut copy).and_then(|_| copy.sync_all())
        });
        self.check().and(put.during("write in", &location)).inspect_err(|_| {
            // What cannot be removed here goes when the staging directory is next cleared.
            staged.iter().for_each(|file| drop(file.remove()));
        })
    }
}
