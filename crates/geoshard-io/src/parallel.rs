//! Work on batches in parallel, with results in input order.
//!
//! Every thread reads, works and writes by turns, so one thread is really one thread, and a batch
//! stays in the cache of the core that read it.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use crate::{Batch, ReadError, Reader};

struct Input {
    /// `None` once it has ended or failed.
    reader: Option<Reader>,
    next_ticket: u64,
}

struct Output<T, E, S> {
    sink: S,
    next_ticket: u64,
    /// Results that are ready before their turn, with the progress when each was read.
    early: BTreeMap<u64, (Result<T, E>, Option<f64>)>,
    stopped: Option<Result<(), E>>,
}

impl Reader {
    /// Runs `work` on every batch, on `threads` threads, and hands each result to `sink` in input
    /// order, with the share of the input read so far where that is known.
    ///
    /// # Errors
    /// The first error of the input or of `sink`. All that came before it has reached `sink`.
    pub fn process<T: Send, E: From<ReadError> + Send>(
        mut self,
        threads: NonZeroUsize,
        work: impl Fn(&Batch) -> T + Sync,
        sink: impl FnMut(T, Option<f64>) -> Result<(), E> + Send,
    ) -> Result<(), E> {
        let converter = self.converter.take();
        let input = Mutex::new(Input { reader: Some(self), next_ticket: 0 });
        let output =
            Mutex::new(Output { sink, next_ticket: 0, early: BTreeMap::new(), stopped: None });
        let turn_passed = Condvar::new();
        let worker = || {
            let _release_others = OnDrop(|| {
                if std::thread::panicking() {
                    lock(&output).stopped.get_or_insert(Ok(()));
                    turn_passed.notify_all();
                }
            });
            let mut batch = Batch::default();
            loop {
                let Some((ticket, read, progress)) = lock(&input).read(&mut batch) else { return };
                converter
                    .iter()
                    .filter(|_| read.is_ok())
                    .for_each(|converter| converter.convert_batch(&mut batch));
                let result = read.map(|()| work(&batch)).map_err(E::from);
                let mut output = lock(&output);
                output.early.insert(ticket, (result, progress));
                output.drain();
                turn_passed.notify_all();
                // One slow batch must not let the others pile up behind it.
                let crowded = |output: &mut Output<T, E, _>| {
                    output.stopped.is_none() && output.early.len() >= 2 * threads.get()
                };
                let output =
                    turn_passed.wait_while(output, crowded).unwrap_or_else(PoisonError::into_inner);
                if output.stopped.is_some() {
                    return;
                }
            }
        };
        std::thread::scope(|scope| {
            for _ in 1..threads.get() {
                scope.spawn(worker);
            }
            worker();
        });
        lock(&output).stopped.take().unwrap_or(Ok(()))
    }
}

impl Input {
    fn read(&mut self, batch: &mut Batch) -> Option<(u64, Result<(), ReadError>, Option<f64>)> {
        let reader = self.reader.as_mut()?;
        let (read, progress) = (reader.read_unconverted(batch), reader.progress());
        if !matches!(read, Ok(true)) {
            self.reader = None;
        }
        self.next_ticket += 1;
        (!matches!(read, Ok(false))).then(|| (self.next_ticket - 1, read.map(drop), progress))
    }
}

impl<T, E, S: FnMut(T, Option<f64>) -> Result<(), E>> Output<T, E, S> {
    fn drain(&mut self) {
        while self.stopped.is_none()
            && let Some((result, progress)) = self.early.remove(&self.next_ticket)
        {
            self.next_ticket += 1;
            self.stopped = result.and_then(|value| (self.sink)(value, progress)).err().map(Err);
        }
    }
}

/// A panic in one thread is raised again by the scope, so a poisoned lock needs no second report.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

struct OnDrop<F: Fn()>(F);

impl<F: Fn()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}
