//! A directory or an object store, for the records that no message can hold.

use std::io::{self, Write};
use std::path::Path;

use geoshard_io::Location;
use geoshard_stream::ClaimStore;

use crate::files;

pub(super) struct Store(pub(super) Location);

impl ClaimStore for Store {
    fn put(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let Some(folder) = self.0.local_path() else { return self.0.join(name).write(bytes) };
        // Two producers may store one record at once, so each has a draft of its own.
        std::fs::create_dir_all(folder)?;
        let mut draft = files::draft_in(folder)?;
        draft.write_all(bytes)?;
        draft.as_file().sync_all()?;
        self.0.join(name).move_in(draft.path())
    }

    fn get(&self, name: &str) -> io::Result<Option<Vec<u8>>> {
        // A mistyped store must not look like records that are lost.
        self.0.local_path().map(Path::metadata).transpose()?;
        self.0.join(name).read().map_err(io::Error::other)
    }
}
