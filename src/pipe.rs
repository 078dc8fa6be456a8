//! How much of standard output has reached whoever reads it.

use std::time::{Duration, Instant};

use anyhow::Result;

use crate::exit::ClosedPipe;

/// The bytes that were printed and still wait in a pipe. They are lost if its reader ends.
#[cfg(unix)]
pub fn unread_bytes() -> Result<u64> {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    use rustix::fs::{FileType, fstat};

    let stdout = std::io::stdout();
    if FileType::from_raw_mode(fstat(&stdout)?.st_mode) != FileType::Fifo {
        return Ok(0);
    }
    // Asked first, so that a reader which takes everything and then ends is not missed.
    let mut pipe = [PollFd::new(&stdout, PollFlags::OUT)];
    let has_ended = poll(&mut pipe, Some(&Timespec::default())).is_ok()
        && pipe[0].revents().intersects(PollFlags::ERR | PollFlags::HUP);
    match rustix::io::ioctl_fionread(&stdout)? {
        1.. if has_ended => Err(ClosedPipe.into()),
        unread => Ok(unread),
    }
}

#[cfg(not(unix))]
pub fn unread_bytes() -> Result<u64> {
    Ok(0)
}

/// Says whether the pipe has emptied. `gives_up` is asked with the time that has passed.
pub fn drains(mut gives_up: impl FnMut(Duration) -> bool) -> Result<bool> {
    let began = Instant::now();
    while unread_bytes()? > 0 {
        let waited = began.elapsed();
        if gives_up(waited) {
            return Ok(false);
        }
        std::thread::sleep(waited.clamp(Duration::from_micros(200), Duration::from_millis(20)));
    }
    Ok(true)
}
