//! Work that may block runs on a thread of its own, so that Python's can answer Ctrl-C.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use anyhow::anyhow;
use pyo3::prelude::*;

use crate::error::Result;

/// How often a wait looks for a signal.
const GLANCE: Duration = Duration::from_millis(50);
/// How long cancelled work has to clear up, before it is left to do so in the background.
const GRACE: Duration = Duration::from_secs(3);
/// The longest that a worker goes without its tick.
const TICK: Duration = Duration::from_millis(20);
const AWAKE: Duration = Duration::from_micros(60);
/// The SQL parser recurses, and is used to the stack of a main thread.
const STACK_BYTES: usize = 16 << 20;

/// An answer that another thread is working on.
pub struct Pending<R>(Receiver<anyhow::Result<R>>);

impl<R: Send> Pending<R> {
    pub fn spawn(work: impl FnOnce() -> anyhow::Result<R> + Send + 'static) -> Result<Self>
    where
        R: 'static,
    {
        let (sender, receiver) = mpsc::channel();
        spawn(move || drop(sender.send(work()))).map(|()| Self(receiver))
    }

    /// The outer error is what a signal's handler raised. The answer is then still to come.
    pub fn wait(&mut self, py: Python<'_>) -> PyResult<anyhow::Result<R>> {
        self.wait_while(py, || Ok(()))
    }

    /// As [`wait`](Self::wait), and calls `tick` now and then.
    pub fn wait_while(
        &mut self,
        py: Python<'_>,
        tick: impl Fn() -> PyResult<()>,
    ) -> PyResult<anyhow::Result<R>> {
        loop {
            match self.wait_for(py, GLANCE) {
                Some(answer) => return Ok(answer),
                None => py.check_signals().and_then(|()| tick())?,
            }
        }
    }

    /// Waits for a moment only, and for no signal.
    pub fn wait_briefly(&mut self, py: Python<'_>) -> Option<anyhow::Result<R>> {
        self.wait_for(py, GRACE)
    }

    fn wait_for(&mut self, py: Python<'_>, time: Duration) -> Option<anyhow::Result<R>> {
        let receiver = &mut self.0;
        match py.detach(move || receive(receiver, time)) {
            Ok(answer) => Some(answer),
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => Some(Err(anyhow!("a thread failed"))),
        }
    }
}

/// Waking a thread costs far more than a consumer's step, so both sides first stay awake for a moment.
fn receive<T>(receiver: &Receiver<T>, time: Duration) -> std::result::Result<T, RecvTimeoutError> {
    let started = Instant::now();
    while started.elapsed() < AWAKE {
        match receiver.try_recv() {
            Ok(received) => return Ok(received),
            // A yield would cost a whole time slice on a busy machine.
            Err(_) => std::hint::spin_loop(),
        }
    }
    receiver.recv_timeout(time)
}

fn spawn(work: impl FnOnce() + Send + 'static) -> Result<()> {
    std::thread::Builder::new().name("geoshard".into()).stack_size(STACK_BYTES).spawn(work)?;
    Ok(())
}

/// It is given `None` once the worker has stopped.
type Job<T> = Box<dyn FnOnce(&mut Option<T>) + Send>;

/// A thread that owns a `T`, and runs jobs on it in order.
pub struct Worker<T> {
    jobs: Sender<Job<T>>,
    process: u32,
}

impl<T: 'static> Worker<T> {
    /// `tick` runs whenever no job has come for a [`TICK`].
    pub fn start(
        py: Python<'_>,
        open: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
        tick: fn(&mut T),
    ) -> Result<Self> {
        let (jobs, queue) = mpsc::channel::<Job<T>>();
        spawn(move || {
            let mut owned = None;
            loop {
                match receive(&queue, TICK) {
                    Ok(job) => job(&mut owned),
                    Err(RecvTimeoutError::Timeout) => owned.iter_mut().for_each(tick),
                    Err(RecvTimeoutError::Disconnected) => break,
                }
            }
        })?;
        let worker = Self { jobs, process: std::process::id() };
        worker.queue(|owned| open().map(|opened| *owned = Some(opened)))?.wait(py)??;
        Ok(worker)
    }

    /// A forked process has none of its parent's threads, and would wait for ever.
    pub fn check_process(&self) -> Result<()> {
        if self.process == std::process::id() {
            return Ok(());
        }
        Err(anyhow!("it was opened before this process forked: open one in each process").into())
    }

    fn queue<R: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Option<T>) -> anyhow::Result<R> + Send + 'static,
    ) -> Result<Pending<R>> {
        self.check_process()?;
        let (sender, receiver) = mpsc::channel();
        // If the thread has gone, so has the sender, and the wait says so.
        let _ = self.jobs.send(Box::new(move |owned| drop(sender.send(job(owned)))));
        Ok(Pending(receiver))
    }

    pub fn begin<R: Send + 'static>(
        &self,
        job: impl FnOnce(&mut T) -> anyhow::Result<R> + Send + 'static,
    ) -> Result<Pending<R>> {
        self.queue(|owned| job(owned.as_mut().ok_or_else(closed)?))
    }

    pub fn run<R: Send + 'static>(
        &self,
        py: Python<'_>,
        job: impl FnOnce(&mut T) -> anyhow::Result<R> + Send + 'static,
    ) -> Result<R> {
        Ok(self.begin(job)?.wait(py)??)
    }

    /// Runs a last job. In a hurry, it gives `None` if that takes more than a moment.
    pub fn finish<R: Send + 'static>(
        &self,
        py: Python<'_>,
        is_hurried: bool,
        job: impl FnOnce(T) -> anyhow::Result<R> + Send + 'static,
    ) -> Result<Option<R>> {
        let mut pending = self.queue(|owned| job(owned.take().ok_or_else(closed)?))?;
        let answer = if is_hurried { pending.wait_briefly(py) } else { Some(pending.wait(py)?) };
        Ok(answer.transpose()?)
    }
}

pub fn closed() -> anyhow::Error {
    anyhow!("this producer, consumer or write has been closed")
}
