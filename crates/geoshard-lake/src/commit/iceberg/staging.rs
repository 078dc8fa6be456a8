//! Where a commit's files wait, in the table's own file system or bucket.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use geoshard_io::Location;

use crate::commit::{MARKER, age_of};
use crate::error::{During, Result};

/// Some catalogs allow files only under `data`. Engines' clean-ups pass over a name that starts with `_`.
pub(super) const STAGE: &str = "data/_geoshard_stage";

const LOCK: &str = "lock";

/// By then its writer has taken the lock.
const LOCKED_SECONDS: u64 = 60;

pub(super) struct Staging {
    pub(super) shared: Location,
    pub(super) local: PathBuf,
    _lock: Option<File>,
    /// The folders above it that were made for it, the deepest first.
    made: Vec<PathBuf>,
}

impl Staging {
    pub(super) fn open(root: &Location, id: &str) -> Result<Self> {
        let shared = root.join(STAGE).join(id);
        let Some(path) = shared.local_path() else {
            let local = tempfile::Builder::new().prefix("geoshard-stage").tempdir();
            return Ok(Self {
                local: local.during("create", "a temporary directory")?.keep(),
                shared,
                _lock: None,
                made: Vec::new(),
            });
        };
        let local = std::path::absolute(path).during("create", &shared)?;
        let made = local
            .ancestors()
            .skip(1)
            .take_while(|folder| !folder.exists())
            .map(Path::to_owned)
            .collect();
        // Another writer may remove an empty one meanwhile.
        let lock = fs::create_dir_all(&local)
            .or_else(|_| fs::create_dir_all(&local))
            .and_then(|()| File::create(local.join(LOCK)));
        let lock = lock.and_then(|file| file.lock().map(|()| file)).during("write in", root)?;
        local.parent().into_iter().for_each(clear_abandoned);
        Ok(Self { shared: local.clone().into(), local, _lock: Some(lock), made })
    }
}

/// A lock ends with its process. What cannot be removed now is tried again by the next writer.
fn clear_abandoned(stage: &Path) {
    for folder in stage.read_dir().into_iter().flatten().flatten() {
        let is_old = age_of(&folder.file_name().to_string_lossy()) > Some(LOCKED_SECONDS);
        if is_old && File::open(folder.path().join(LOCK)).is_ok_and(|lock| lock.try_lock().is_ok())
        {
            let _ = fs::remove_dir_all(folder.path());
        }
    }
}

impl Drop for Staging {
    /// The marker goes first. So a task's late file is either listed here, or taken back by that task.
    fn drop(&mut self) {
        // An expiry removes what is left.
        let _ = self.shared.join(MARKER).remove();
        let _ = fs::remove_dir_all(&self.local);
        let _ = self.made.iter().try_for_each(fs::remove_dir);
        for file in self.shared.list().unwrap_or_default() {
            let _ = self.shared.join(&file.path).remove();
        }
    }
}
