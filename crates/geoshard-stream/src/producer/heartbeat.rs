//! A thread that watches the journal and renews the producer's lease, whether it is busy or idle.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::chain::TopicChain;
use crate::backend::{LEASE, Leases, now_ms};
use crate::migration::ProducerStatus;

const REFRESH_EVERY: Duration = Duration::from_millis(250);
const RENEW_EVERY: Duration = Duration::from_secs(3);
/// With a dead broker, giving the lease up would take a whole timeout.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct Heartbeat {
    shared: Arc<Shared>,
    stop: Option<mpsc::Sender<()>>,
    stopped: Mutex<mpsc::Receiver<()>>,
}

struct Shared {
    chain: Mutex<TopicChain>,
    producer: AtomicU64,
    is_outdated: AtomicBool,
    refreshed_ms: AtomicU64,
    /// Whether anything has been sent since the last flush.
    is_sending: AtomicBool,
}

/// A lease, and the topic that it is on.
struct HeldLease {
    hops: usize,
    leases: Box<dyn Leases>,
    held: Option<(String, Instant)>,
}

impl Heartbeat {
    pub(super) fn start(chain: TopicChain, producer: u64) -> Self {
        let shared = Arc::new(Shared {
            chain: Mutex::new(chain),
            producer: producer.into(),
            is_outdated: false.into(),
            refreshed_ms: now_ms().into(),
            is_sending: false.into(),
        });
        let ((stop, stopping), (done, stopped)) = (mpsc::channel(), mpsc::channel());
        let theirs = shared.clone();
        std::thread::spawn(move || {
            let mut lease = None;
            while stopping.recv_timeout(REFRESH_EVERY) == Err(RecvTimeoutError::Timeout) {
                theirs.refresh(&mut lease);
            }
            drop((lease, theirs, done));
        });
        Self { shared, stop: Some(stop), stopped: Mutex::new(stopped) }
    }

    pub(super) fn chain(&self) -> MutexGuard<'_, TopicChain> {
        self.shared.chain()
    }

    pub(super) fn is_outdated(&self) -> bool {
        self.shared.is_outdated.load(SeqCst)
    }

    /// Whether the journal has gone unread for a whole lease, as when the process was paused.
    pub(super) fn has_lapsed(&self) -> bool {
        now_ms().saturating_sub(self.shared.refreshed_ms.load(SeqCst)) > LEASE.as_millis() as u64
    }

    /// If switching topics fails, it is tried again before anything more is sent.
    pub(super) fn unsettled(&self) {
        self.shared.is_outdated.store(true, SeqCst);
    }

    /// The producer has read the journal itself, and follows it under this id.
    pub(super) fn settled(&self, producer: u64) {
        self.shared.producer.store(producer, SeqCst);
        self.shared.refreshed_ms.store(now_ms(), SeqCst);
        self.shared.is_outdated.store(false, SeqCst);
    }

    pub(super) fn set_sending(&self, is_sending: bool) {
        self.shared.is_sending.store(is_sending, SeqCst);
    }
}

impl Shared {
    fn chain(&self) -> MutexGuard<'_, TopicChain> {
        self.chain.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A failure is left for the producer to meet: it refreshes by itself once the lease has lapsed.
    fn refresh(&self, lease: &mut Option<HeldLease>) {
        let mut chain = self.chain();
        if chain.journal.refresh().is_err() {
            return;
        }
        self.is_outdated.fetch_or(chain.is_outdated(), SeqCst);
        self.refreshed_ms.store(now_ms(), SeqCst);
        // With nothing in flight, it will switch topics before it writes again.
        let phase = match self.is_sending.load(SeqCst) {
            true => chain.fencing.followed(),
            false => chain.journal.history.phase(),
        };
        let (topic, hops) = (chain.journal.topic.clone(), chain.journal.hops);
        drop(chain);
        lease.take_if(|lease| lease.hops != hops);
        if phase.as_ref().is_some_and(|(_, phase)| *phase == crate::Phase::Finished) {
            return *lease = None;
        }
        let holder = ProducerStatus {
            id: format!("{:016x}", self.producer.load(SeqCst)),
            host: gethostname::gethostname().to_string_lossy().into_owned(),
            pid: std::process::id(),
            migration: phase.map(|(id, _)| id),
            switched: false,
        };
        let lease =
            lease.get_or_insert_with(|| HeldLease { hops, leases: topic.0.leases(), held: None });
        lease.renew(serde_json::to_string(&holder).expect("it is plain data"));
    }
}

impl HeldLease {
    /// Order does not rest on a lease, so a broker that refuses one does not stop the producer.
    fn renew(&mut self, holder: String) {
        if self.held.as_ref().is_some_and(|(held, _)| *held != holder) {
            self.give_up();
        }
        if self.held.as_ref().is_none_or(|(_, at)| at.elapsed() >= RENEW_EVERY) {
            let _ = self.leases.hold(&holder, LEASE);
            self.held = Some((holder, Instant::now()));
        }
    }

    fn give_up(&mut self) {
        if let Some((holder, _)) = self.held.take() {
            let _ = self.leases.hold(&holder, Duration::ZERO);
        }
    }
}

impl Drop for HeldLease {
    fn drop(&mut self) {
        self.give_up();
    }
}

impl Drop for Heartbeat {
    fn drop(&mut self) {
        self.stop = None;
        let _ = self.stopped.get_mut().map(|stopped| stopped.recv_timeout(RELEASE_TIMEOUT));
    }
}
