use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::Result;
use geoshard_core::{Unfinished, json_line};
use geoshard_io::{Batch, Place, ReadError, Reader};
use geoshard_stream::{Assembled, Assembler, DeadLetter};

use crate::exit::{Outcome, tell};
use crate::files::print;
use crate::input::InputFlags;
use crate::rejects::Rejects;
use crate::signals::Stop;
use crate::topic_flags::AssemblyFlags;

const TICK: Duration = Duration::from_millis(50);

/// Join chunks into whole records again, and pass other records through
#[derive(clap::Args)]
#[command(after_help = "\
Chunks may come in any order, and more than once. A record is printed when its last chunk comes.

Examples:
  geoshard assemble chunks.jsonl > coasts.geojsonl
  geoshard chunk coasts.geojson --budget 64KiB | shuf | geoshard assemble - --rejects unfinished.jsonl")]
pub struct Args {
    #[command(flatten)]
    input: InputFlags,

    #[command(flatten)]
    assembly: AssemblyFlags,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let mut assembler = Assembler::new(args.assembly.options(&args.input.topics.claims));
    let reader = args.input.open_verbatim()?;
    let (name, is_file) = (reader.name().to_owned(), reader.progress().is_some());
    let mut rejects = args.input.rejects(&[])?;
    let give_up = |unfinished: Unfinished<Place>, rejects: &mut Rejects| {
        let source = format!("{name}: {}", unfinished.origin);
        let letter = DeadLetter::of_fragments(source, &unfinished.rejection, unfinished.fragments);
        tell(format!("dead letter: {letter}"));
        rejects.keep(&letter)
    };
    let (batches, stop) = (read_ahead(reader), Stop::on_signals()?);
    // Only time spent waiting for a pipe counts, so a slow reader of our output expires nothing.
    let (mut waited, mut out) = (Duration::ZERO, Vec::new());
    let ended = loop {
        let started = Instant::now();
        let received = batches.recv_timeout(TICK);
        waited += if is_file { Duration::ZERO } else { started.elapsed() };
        let batch = match received {
            Ok(Ok(batch)) => batch,
            Ok(Err(error)) => break Err(error),
            Err(RecvTimeoutError::Timeout) => Batch::default(),
            Err(RecvTimeoutError::Disconnected) => break Ok(()),
        };
        for raw in batch.iter() {
            let bytes = raw.unparsed();
            let assembled = match bytes.clone() {
                Ok(bytes) => assembler
                    .add(bytes, raw.place(), waited)
                    .or_else(|error| print(&out).and(Err(error.into())))?,
                Err(rejection) => Assembled::Rejected(rejection),
            };
            let line = match assembled {
                Assembled::Passed => bytes.and_then(json_line),
                // Chunks that were pretty-printed join into a record that spans lines.
                Assembled::Whole(ref whole) if whole.contains(&b'\n') => json_line(whole),
                Assembled::Whole(whole) => {
                    write_line(&whole, &mut out);
                    continue;
                }
                Assembled::Rejected(rejection) => Err(rejection),
                Assembled::Failed(unfinished) => {
                    give_up(unfinished, &mut rejects)?;
                    continue;
                }
                _ => continue,
            };
            match line {
                Ok(line) => write_line(line.as_bytes(), &mut out),
                Err(rejection) => rejects.add(&[raw.rejected(rejection)])?,
            }
        }
        print(&out)?;
        out.clear();
        while let Some(unfinished) = assembler.expire(waited) {
            give_up(unfinished, &mut rejects)?;
        }
        if stop.is_asked() {
            break Ok(());
        }
    };
    while let Some(unfinished) = assembler.finish() {
        give_up(unfinished, &mut rejects)?;
    }
    ended?;
    anyhow::ensure!(!(is_file && stop.is_asked()), "stopped by a signal before the end of {name}");
    Ok(Outcome::with_problems(rejects.count() + args.input.topics.losses()))
}

fn write_line(record: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(record);
    out.push(b'\n');
}

/// On a thread of its own, so that a pipe that says nothing does not stop the timer.
fn read_ahead(mut reader: Reader) -> Receiver<Result<Batch, ReadError>> {
    let (sender, receiver) = mpsc::sync_channel(2);
    std::thread::spawn(move || {
        loop {
            let mut batch = Batch::default();
            let read = reader.read_batch(&mut batch);
            let has_more = matches!(read, Ok(true));
            if sender.send(read.map(|_| batch)).is_err() || !has_more {
                break;
            }
        }
    });
    receiver
}
