//! Standard output, and how much of it has reached whoever reads it.

use std::io::{self, Write};

use geoshard_jobs::topics::Destination;
use same_file::Handle;

pub struct StandardOutput;

impl Write for StandardOutput {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        io::stdout().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}

impl Destination for StandardOutput {
    fn sync(&mut self) -> io::Result<()> {
        let is_file =
            |handle: &Handle| handle.as_file().metadata().is_ok_and(|found| found.is_file());
        Handle::stdout().ok().filter(is_file).map_or(Ok(()), |file| file.as_file().sync_data())
    }

    #[cfg(unix)]
    fn unread_bytes(&mut self) -> io::Result<u64> {
        use rustix::event::{PollFd, PollFlags, Timespec, poll};
        use rustix::fs::{FileType, fstat};

        let stdout = io::stdout();
        if FileType::from_raw_mode(fstat(&stdout)?.st_mode) != FileType::Fifo {
            return Ok(0);
        }
        // Asked first, so that a reader which takes everything and then ends is not missed.
        let mut pipe = [PollFd::new(&stdout, PollFlags::OUT)];
        let has_ended = poll(&mut pipe, Some(&Timespec::default())).is_ok()
            && pipe[0].revents().intersects(PollFlags::ERR | PollFlags::HUP);
        match rustix::io::ioctl_fionread(&stdout)? {
            1.. if has_ended => Err(io::ErrorKind::BrokenPipe.into()),
            unread => Ok(unread),
        }
    }
}
