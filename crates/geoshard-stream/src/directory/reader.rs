use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Take};

use super::{Directory, whole_length};
use crate::envelope::value_of;
use crate::topic::Source;
use crate::{Message, TopicError};

/// Reads one partition after another, each to where it ended when the reader was opened.
pub(super) struct Reader {
    directory: Directory,
    waiting: VecDeque<(u32, u64)>,
    partition: u32,
    file: Option<BufReader<Take<File>>>,
    line: Vec<u8>,
    line_number: u64,
}

impl Reader {
    pub(super) fn open(directory: Directory, partitions: Vec<u32>) -> Result<Self, TopicError> {
        let ends = partitions.into_iter().map(|partition| {
            let path = directory.partition_path(partition);
            let end = File::open(&path).and_then(|mut file| whole_length(&mut file));
            Ok((partition, end.map_err(TopicError::on("read", &path))?))
        });
        let waiting = ends.collect::<Result<_, TopicError>>()?;
        Ok(Self { directory, waiting, partition: 0, file: None, line: Vec::new(), line_number: 0 })
    }

    fn read_line(&mut self) -> std::io::Result<bool> {
        self.line.clear();
        loop {
            if let Some(file) = &mut self.file
                && file.read_until(b'\n', &mut self.line)? > 0
            {
                self.line_number += 1;
                return Ok(true);
            }
            let Some((partition, end)) = self.waiting.pop_front() else { return Ok(false) };
            (self.partition, self.line_number) = (partition, 0);
            let file = File::open(self.directory.partition_path(partition))?;
            self.file = Some(BufReader::with_capacity(128 << 10, file.take(end)));
        }
    }
}

impl Source for Reader {
    fn next_message(&mut self) -> Result<Option<Message<'_>>, TopicError> {
        let found = self.read_line();
        let path = || self.directory.partition_path(self.partition);
        if !found.map_err(|cause| TopicError::on("read", &path())(cause))? {
            return Ok(None);
        }
        let value = value_of(&self.line).map_err(|reason| {
            TopicError::Unreadable(format!(
                "{}: line {}: {reason}",
                path().display(),
                self.line_number
            ))
        })?;
        Ok(Some(Message { partition: self.partition, value }))
    }
}
