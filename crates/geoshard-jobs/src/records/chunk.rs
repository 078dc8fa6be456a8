use std::io::Write;
use std::sync::Arc;

use geoshard_io::{JsonFormat, ReadOptions};
use geoshard_stream::{Chunker, ProducerOptions, TopicError};

use crate::files::emit;
use crate::source::Source;
use crate::topics::TopicOptions;
use crate::{Counts, InputOptions, Observer, Result};

/// The options of [`chunk`].
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct ChunkOptions {
    /// The bytes of the longest line, with its newline. The default is 700 KiB.
    pub budget: Option<usize>,
}

impl ChunkOptions {
    /// A chunker for single records, with the claim store of `topics`.
    ///
    /// # Errors
    /// If the budget is too small or too large.
    pub fn chunker(&self, topics: &TopicOptions) -> Result<Chunker> {
        let budget = self.budget.unwrap_or(ProducerOptions::default().max_message_bytes);
        let format = Arc::new(JsonFormat::new(&ReadOptions::default()));
        Ok(Chunker::new(budget, topics.claims())?.with_format(format))
    }
}

/// Cuts large records into lines that fit a budget, and passes small ones through.
///
/// # Errors
/// If the input, the output or the claim store fails. A record that cannot be cut is only counted.
pub fn chunk(
    input: &InputOptions,
    options: &ChunkOptions,
    out: &mut (dyn Write + Send),
    observer: &Arc<dyn Observer>,
) -> Result<Counts> {
    let (chunker, source) = (options.chunker(&input.topics)?, Source::new(input, observer));
    let reader = source.open()?;
    let chunker = reader.format().into_iter().fold(chunker, |own, format| own.with_format(format));
    source.pass_unparsed(
        source.verbatim(reader),
        Some(&mut source.rejects(&[])?),
        |raw, position, (lines, failure): &mut (Vec<u8>, Option<TopicError>)| {
            if failure.is_none() {
                match chunker.write_lines(raw.unparsed()?, position, lines) {
                    Err(TopicError::Rejected(rejection)) => return Err(rejection),
                    other => *failure = other.err(),
                }
            }
            Ok(())
        },
        |(lines, failure), _| emit(out, &lines).and(failure.map_or(Ok(()), |one| Err(one.into()))),
    )
}
