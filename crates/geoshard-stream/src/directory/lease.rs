//! The lease of a directory's one producer.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use crate::TopicError;
use crate::backend::{Lease, Leases};
use crate::error::Result;

pub(super) const LEASE: &str = ".lease";

pub(super) struct LeaseFile(pub(super) PathBuf);

impl Leases for LeaseFile {
    fn hold(&mut self, holder: &str, term: Duration) -> Result<()> {
        let draft = self.0.with_extension("new");
        let written = match term.is_zero() {
            true => fs::remove_file(&self.0),
            false => fs::write(&draft, Lease::to_json(holder, term))
                .and_then(|()| fs::rename(&draft, &self.0)),
        };
        written.map_err(TopicError::on("write", &self.0))
    }

    fn living(&mut self) -> Result<Vec<String>> {
        let lease = fs::read(&self.0).ok().and_then(|text| serde_json::from_slice(&text).ok());
        Ok(Vec::from_iter(lease.filter(Lease::is_live).map(|lease| lease.holder)))
    }
}
