use std::io::Write;
use std::sync::Arc;

use geoshard_core::{Record, Route, Strategy};
use geoshard_stream::Envelopes;

use crate::files::emit;
use crate::routing::{EnvelopeOptions, RouteOptions, fit_batches, learning};
use crate::source::Source;
use crate::{Counts, InputOptions, JobError, Observer, Result};

/// What [`key`] writes for each record.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum KeyFormat {
    /// A JSON line with the route, the event id and the record.
    #[default]
    Json,
    /// The key, a tab and the partition.
    Tsv,
}

/// The options of [`key`].
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct KeyOptions {
    /// The plan. Ranges with no bounds are learned in a first pass.
    pub route: RouteOptions,
    /// The event id and the covering.
    pub envelopes: EnvelopeOptions,
    /// What each line holds.
    pub format: KeyFormat,
}

/// Writes each record's key and partition, in the input's order.
///
/// # Errors
/// If the options are wrong, or the input or the output fails. A bad record is only counted.
pub fn key(
    input: &InputOptions,
    options: &KeyOptions,
    out: &mut (dyn Write + Send),
    observer: &Arc<dyn Observer>,
) -> Result<Counts> {
    let (KeyOptions { route, envelopes, .. }, format) = (options, options.format);
    if format == KeyFormat::Tsv && envelopes.cover.is_some() {
        return Err(JobError::option("`format=tsv` has no column for `cover=`"));
    }
    let source = Source::new(input, observer);
    let (plan, reader) = match route.must_learn() {
        true => learning::ranges(&source, route, None).map(|(plan, again)| (plan, Some(again)))?,
        false => (route.resolve(observer)?, None),
    };
    let keyer = envelopes.or_those_of(source.topic()?.as_ref(), &plan)?.keyer(plan.clone())?;
    let reader = fit_batches(reader.map_or_else(|| source.open(), Ok)?, &keyer);
    let mut rejects = source.rejects(&route.paths())?;

    if !matches!(plan.strategy(), Strategy::Hash | Strategy::Range) {
        // With no key a partition depends on the records before, so it is assigned after the threads.
        let mut partitioner = plan.keyless_partitioner(route.seed.unwrap_or(0));
        let mut lines = Vec::new();
        let assign = |mut batch: Envelopes, _| {
            batch.assign(&mut partitioner);
            lines.clear();
            batch.iter().for_each(|envelope| match format {
                KeyFormat::Json => envelope.write_json_line(&mut lines),
                KeyFormat::Tsv => write_tsv_line(envelope.route(), &mut lines),
            });
            emit(out, &lines)
        };
        let add = |record: &Record<'_>, batch: &mut Envelopes| keyer.add(record, batch);
        return source.pass(reader, Some(&mut rejects), add, assign);
    }
    let add = |record: &Record<'_>, (lines, scratch): &mut (Vec<u8>, Envelopes)| {
        match format {
            KeyFormat::Json => {
                scratch.clear();
                keyer.add(record, scratch)?;
                scratch.iter().for_each(|envelope| envelope.write_json_line(lines));
            }
            KeyFormat::Tsv => write_tsv_line(&keyer.route(record)?, lines),
        }
        Ok(())
    };
    source.pass(reader, Some(&mut rejects), add, |(lines, _), _| emit(out, &lines))
}

#[inline]
fn write_tsv_line(route: &Route, out: &mut Vec<u8>) {
    let key = route.key();
    let breaks_line = |byte: &u8| matches!(byte, b'\t' | b'\n' | b'\r');
    if key.cell().is_none() && key.as_bytes().iter().any(breaks_line) {
        out.extend(
            key.as_str().replace('\t', "\\t").replace('\n', "\\n").replace('\r', "\\r").bytes(),
        );
    } else {
        out.extend_from_slice(key.as_bytes());
    }
    out.push(b'\t');
    out.extend_from_slice(itoa::Buffer::new().format(route.partition()).as_bytes());
    out.push(b'\n');
}
