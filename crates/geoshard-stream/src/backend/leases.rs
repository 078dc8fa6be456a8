//! Who is writing to a topic now.

use std::time::{Duration, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use crate::error::Result;

/// A producer that has not renewed its lease for this long counts as dead.
pub(crate) const LEASE: Duration = Duration::from_secs(10);

pub(crate) trait Leases: Send {
    /// Takes or renews a lease. A term of zero gives it up.
    fn hold(&mut self, holder: &str, term: Duration) -> Result<()>;
    /// The holders whose leases have not run out.
    fn living(&mut self) -> Result<Vec<String>>;
}

/// A lease, where the store has no clock of its own.
#[derive(Serialize, Deserialize)]
pub(crate) struct Lease {
    v: u64,
    pub(crate) holder: String,
    until_ms: u64,
}

impl Lease {
    pub(crate) fn to_json(holder: &str, term: Duration) -> String {
        let until_ms = if term.is_zero() { 0 } else { now_ms() + term.as_millis() as u64 };
        serde_json::to_string(&Self { v: 1, holder: holder.to_owned(), until_ms })
            .expect("it is plain data")
    }

    pub(crate) fn is_live(&self) -> bool {
        self.until_ms > now_ms()
    }
}

pub(crate) fn now_ms() -> u64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}
