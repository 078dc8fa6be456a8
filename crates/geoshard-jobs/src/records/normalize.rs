use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use geoshard_core::{Rejection, RejectionKind};
use geoshard_io::Normalizer;

use crate::files::{self, emit};
use crate::source::Source;
use crate::units::counted;
use crate::{Counts, InputOptions, Notice, Observer, Result};

/// The changes that [`normalize`] may make to a geometry.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct NormalizeOptions {
    /// Make invalid polygons valid.
    pub repair: bool,
    /// Take an edge of over 180 degrees the short way round, and cut its shape at the antimeridian.
    pub split_antimeridian: bool,
}

/// What [`normalize`] did.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Normalized {
    /// The records that were read, and those that were left out.
    pub counts: Counts,
    /// The records that were repaired or cut.
    pub changed: u64,
}

/// Writes any input as WGS 84 GeoJSON lines that pass validation. The observer is told each change.
///
/// # Errors
/// If the input or the output fails. A bad record is only counted.
pub fn normalize(
    input: &InputOptions,
    options: &NormalizeOptions,
    out: &mut (dyn Write + Send),
    observer: &Arc<dyn Observer>,
) -> Result<Normalized> {
    let NormalizeOptions { repair, split_antimeridian } = *options;
    let normalizer = crate::options!(Normalizer { repair, split_antimeridian });
    let mut source = Source::new(input, observer);
    source.options.read.keep_crossing = split_antimeridian;
    let reader = source.open()?.making_features();
    let (mut rejects, mut changed, mut could_repair) = (source.rejects(&[])?, 0, false);
    let counts = source.pass_unparsed(
        reader,
        Some(&mut rejects),
        |raw, _, (lines, changes): &mut (Vec<u8>, Vec<String>)| -> Result<(), Rejection> {
            let change = normalizer.write_line(raw.unparsed()?, lines)?;
            changes.extend(
                change.map(|change| format!("changed: {}: {}: {change}", raw.file(), raw.place())),
            );
            Ok(())
        },
        |(lines, changes), rejected| {
            changed += changes.len() as u64;
            could_repair |= rejected.iter().any(|one| needs_repair(&one.rejection));
            changes.iter().for_each(|change| observer.notice(Notice::Info(change)));
            emit(out, &lines)
        },
    )?;
    if repair || split_antimeridian {
        let summary = format!("Changed {changed} of {}", counted(counts.records, "record"));
        observer.notice(Notice::Info(&summary));
    }
    if could_repair && !repair {
        observer.notice(Notice::Note("`repair=` would make invalid polygons valid"));
    }
    Ok(Normalized { counts, changed })
}

/// As [`normalize`], into a file that is written whole or not at all.
///
/// # Errors
/// Also if the file is the input, or that of the rejects.
pub fn normalize_to_file(
    input: &InputOptions,
    options: &NormalizeOptions,
    output: &Path,
    observer: &Arc<dyn Observer>,
) -> Result<Normalized> {
    files::check_output("output", output, &[input.path(), input.run.rejects.as_deref()])?;
    files::replace_with(output, |file| normalize(input, options, file, observer))
}

/// A shape that seems to cross the antimeridian has its own advice, which is to cut it.
fn needs_repair(rejection: &Rejection) -> bool {
    rejection.kind() == RejectionKind::Invalid && !rejection.to_string().contains("antimeridian")
}
