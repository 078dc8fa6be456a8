//! A consumer group's committed offsets, in one file. One member reads at a time, and others stand by.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::PathBuf;

use percent_encoding::percent_decode_str;

use super::{Directory, replace, try_lock};
use crate::TopicError;
use crate::backend::{CommittedOffset, commits_from_json, commits_to_json};
use crate::error::Result;

pub(super) const GROUPS: &str = "groups";

pub(super) struct Group {
    path: PathBuf,
    lock: Option<File>,
}

impl Group {
    pub(super) fn new(directory: &Directory, name: &str) -> Self {
        let folder = directory.0.join(GROUPS);
        // Capitals are escaped too, since some file systems ignore case.
        let spell = |byte: u8| match byte {
            b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_' => char::from(byte).to_string(),
            _ => format!("%{byte:02X}"),
        };
        let name: String = name.bytes().map(spell).collect();
        Self { path: folder.join(format!("g-{name}.json")), lock: None }
    }

    pub(super) fn names(directory: &Directory) -> std::io::Result<Vec<String>> {
        let folder = directory.0.join(GROUPS);
        let mut names = Vec::new();
        for entry in
            folder.exists().then(|| fs::read_dir(&folder)).transpose()?.into_iter().flatten()
        {
            let file = entry?.file_name();
            let name =
                file.to_str().and_then(|file| file.strip_prefix("g-")?.strip_suffix(".json"));
            names
                .extend(name.map(|name| percent_decode_str(name).decode_utf8_lossy().into_owned()));
        }
        Ok(names)
    }

    pub(super) fn released(self) -> Self {
        Self { lock: None, ..self }
    }

    pub(super) fn is_owner(&self) -> bool {
        self.lock.is_some()
    }

    pub(super) fn try_to_own(&mut self) -> Result<bool> {
        let folder = self.path.with_file_name("");
        fs::create_dir_all(&folder).map_err(TopicError::on("create", &folder))?;
        self.lock = try_lock(&self.path.with_extension("lock"))?;
        Ok(self.is_owner())
    }

    pub(super) fn commits(&self) -> Result<BTreeMap<u32, CommittedOffset>> {
        match fs::read(&self.path) {
            Ok(text) => commits_from_json(&text, &self.path.display().to_string()),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(BTreeMap::new()),
            Err(cause) => Err(TopicError::on("read", &self.path)(cause)),
        }
    }

    pub(super) fn commit(&self, changed: &[(u32, CommittedOffset)]) -> Result<()> {
        let mut commits = self.commits()?;
        commits.extend(changed.iter().cloned());
        replace(&self.path, &self.path.with_extension("new"), &commits_to_json(commits))
            .map_err(TopicError::on("write", &self.path))
    }
}
