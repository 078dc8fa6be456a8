//! A consumer group's places, in one file. One member reads at a time, and others stand by.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::PathBuf;

use super::{Directory, replace, try_lock};
use crate::TopicError;
use crate::backend::{Place, places_from_json, places_to_json};
use crate::error::Result;

pub(super) const GROUPS: &str = "groups";

pub(super) struct Group {
    path: PathBuf,
    lock: Option<File>,
}

impl Group {
    pub(super) fn open(directory: &Directory, name: &str) -> Result<Self> {
        let folder = directory.0.join(GROUPS);
        fs::create_dir_all(&folder).map_err(TopicError::on("create", &folder))?;
        // Capitals are escaped too, since some file systems ignore case.
        let spell = |byte: u8| match byte {
            b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_' => char::from(byte).to_string(),
            _ => format!("%{byte:02X}"),
        };
        let name: String = name.bytes().map(spell).collect();
        Ok(Self { path: folder.join(format!("g-{name}.json")), lock: None })
    }

    pub(super) fn is_owner(&self) -> bool {
        self.lock.is_some()
    }

    pub(super) fn try_to_own(&mut self) -> Result<bool> {
        self.lock = try_lock(&self.path.with_extension("lock"))?;
        Ok(self.is_owner())
    }

    pub(super) fn places(&self) -> Result<BTreeMap<u32, Place>> {
        match fs::read(&self.path) {
            Ok(text) => places_from_json(&text, &self.path.display().to_string()),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(BTreeMap::new()),
            Err(cause) => Err(TopicError::on("read", &self.path)(cause)),
        }
    }

    pub(super) fn commit(&self, changed: &[(u32, Place)]) -> Result<()> {
        let mut places = self.places()?;
        places.extend(changed.iter().cloned());
        replace(&self.path, &self.path.with_extension("new"), &places_to_json(places))
            .map_err(TopicError::on("write", &self.path))
    }
}
