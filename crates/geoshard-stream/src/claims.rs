use std::io;

use geoshard_core::{Claim, Rejection, RejectionKind};

use crate::TopicError;
use crate::error::{Result, WrongOption};

/// Keeps records that are too large for a message and cannot be chunked.
///
/// A name is 64 hexadecimal digits and `.geojson`, whatever a message says.
pub trait ClaimStore: Send + Sync {
    /// Stores the bytes durably, and all at once. One name always has the same bytes.
    ///
    /// # Errors
    /// If they cannot be stored.
    fn put(&self, name: &str, bytes: &[u8]) -> io::Result<()>;

    /// The bytes, or `None` if there is no such name.
    ///
    /// # Errors
    /// If the store cannot be read.
    fn get(&self, name: &str) -> io::Result<Option<Vec<u8>>>;
}

pub(crate) fn store(store: Option<&dyn ClaimStore>, claim: &Claim, record: &[u8]) -> Result<()> {
    let store = store.ok_or(WrongOption::NoClaimStore)?;
    let stored = store.put(&claim.file_name(), record);
    stored.map_err(|cause| TopicError::Io { action: "write to the claim store".to_owned(), cause })
}

/// The outer error is the store's. The inner one is this record's alone.
pub(crate) fn resolve(
    store: Option<&dyn ClaimStore>,
    claim: &Claim,
) -> Result<Result<Vec<u8>, Rejection>> {
    let name = claim.file_name();
    let found = store.map(|store| store.get(&name)).transpose();
    let found = found
        .map_err(|cause| TopicError::Io { action: "read the claim store".to_owned(), cause })?;
    let reason = match found {
        Some(Some(record)) => return Ok(claim.verify(&record).map(|()| record)),
        Some(None) => format!("the claim store has no {name}"),
        None => NO_STORE.to_owned(),
    };
    Ok(Err(Rejection::new(RejectionKind::Chunk, reason)))
}

pub(crate) const NO_STORE: &str =
    "this message points to a record in a claim store: give the producer's `claim_store=`";
