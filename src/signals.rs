use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

/// `timeout` sends one signal twice, so a repeat counts only after this long.
const ECHO: Duration = Duration::from_millis(500);

/// Whether SIGINT or SIGTERM has asked for a clean stop. A later signal ends the process at once.
pub struct Stop(Arc<AtomicBool>);

impl Stop {
    pub fn on_signals() -> Result<Self> {
        let (stop, is_overdue) = (Self(Arc::default()), Arc::<AtomicBool>::default());
        for signal in [SIGINT, SIGTERM] {
            flag::register_conditional_default(signal, is_overdue.clone())?;
            flag::register(signal, stop.flag())?;
        }
        let watched = Self(stop.flag());
        thread::spawn(move || {
            while !watched.is_asked() {
                thread::sleep(ECHO / 2);
            }
            thread::sleep(ECHO);
            is_overdue.store(true, Ordering::Relaxed);
        });
        Ok(stop)
    }

    pub fn flag(&self) -> Arc<AtomicBool> {
        self.0.clone()
    }

    pub fn is_asked(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}
