//! A thread that watches the journal and renews the producer's lease, whether it is busy or idle.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::course::Course;
use crate::backend::{LEASE, Leases, now_ms};
use crate::migration::ProducerStatus;

const LOOK_EVERY: Duration = Duration::from_millis(250);
const RENEW_EVERY: Duration = Duration::from_secs(3);
/// With a dead broker, giving the lease up would take a whole timeout.
const PARTING: Duration = Duration::from_secs(1);

pub(super) struct Lookout {
    shared: Arc<Shared>,
    stop: Option<mpsc::Sender<()>>,
    stopped: Mutex<mpsc::Receiver<()>>,
}

struct Shared {
    course: Mutex<Course>,
    producer: AtomicU64,
    has_news: AtomicBool,
    looked_ms: AtomicU64,
    /// Whether anything has been sent since the last flush.
    is_sending: AtomicBool,
}

/// A lease, and the topic that it is on.
struct Holding {
    hops: usize,
    leases: Box<dyn Leases>,
    held: Option<(String, Instant)>,
}

impl Lookout {
    pub(super) fn start(course: Course, producer: u64) -> Self {
        let shared = Arc::new(Shared {
            course: Mutex::new(course),
            producer: producer.into(),
            has_news: false.into(),
            looked_ms: now_ms().into(),
            is_sending: false.into(),
        });
        let ((stop, stopping), (done, stopped)) = (mpsc::channel(), mpsc::channel());
        let theirs = shared.clone();
        std::thread::spawn(move || {
            let mut holding = None;
            while stopping.recv_timeout(LOOK_EVERY) == Err(RecvTimeoutError::Timeout) {
                theirs.look(&mut holding);
            }
            drop((holding, theirs, done));
        });
        Self { shared, stop: Some(stop), stopped: Mutex::new(stopped) }
    }

    pub(super) fn course(&self) -> MutexGuard<'_, Course> {
        self.shared.course()
    }

    pub(super) fn has_news(&self) -> bool {
        self.shared.has_news.load(SeqCst)
    }

    /// Whether the journal has gone unread for a whole lease, as when the process was paused.
    pub(super) fn has_lapsed(&self) -> bool {
        now_ms().saturating_sub(self.shared.looked_ms.load(SeqCst)) > LEASE.as_millis() as u64
    }

    /// If a change of course fails, it is tried again before anything more is sent.
    pub(super) fn unsettled(&self) {
        self.shared.has_news.store(true, SeqCst);
    }

    /// The producer has read the journal itself, and is on course under this id.
    pub(super) fn settled(&self, producer: u64) {
        self.shared.producer.store(producer, SeqCst);
        self.shared.looked_ms.store(now_ms(), SeqCst);
        self.shared.has_news.store(false, SeqCst);
    }

    pub(super) fn set_sending(&self, is_sending: bool) {
        self.shared.is_sending.store(is_sending, SeqCst);
    }
}

impl Shared {
    fn course(&self) -> MutexGuard<'_, Course> {
        self.course.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A failure is left for the producer to meet: it looks by itself once the lease has lapsed.
    fn look(&self, holding: &mut Option<Holding>) {
        let mut course = self.course();
        if course.journal.refresh().is_err() {
            return;
        }
        self.has_news.fetch_or(course.is_outdated(), SeqCst);
        self.looked_ms.store(now_ms(), SeqCst);
        // With nothing in flight, it will change course before it writes again.
        let stance = match self.is_sending.load(SeqCst) {
            true => course.fencing.followed(),
            false => course.journal.history.stance(),
        };
        let (topic, hops) = (course.journal.topic.clone(), course.journal.hops);
        drop(course);
        holding.take_if(|holding| holding.hops != hops);
        if stance.as_ref().is_some_and(|(_, phase)| *phase == crate::Phase::Finished) {
            return *holding = None;
        }
        let holder = ProducerStatus {
            id: format!("{:016x}", self.producer.load(SeqCst)),
            host: gethostname::gethostname().to_string_lossy().into_owned(),
            pid: std::process::id(),
            migration: stance.map(|(id, _)| id),
            switched: false,
        };
        let holding =
            holding.get_or_insert_with(|| Holding { hops, leases: topic.0.leases(), held: None });
        holding.renew(serde_json::to_string(&holder).expect("it is plain data"));
    }
}

impl Holding {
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

impl Drop for Holding {
    fn drop(&mut self) {
        self.give_up();
    }
}

impl Drop for Lookout {
    fn drop(&mut self) {
        self.stop = None;
        let _ = self.stopped.get_mut().map(|stopped| stopped.recv_timeout(PARTING));
    }
}
