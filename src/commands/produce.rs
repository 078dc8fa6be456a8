use std::ffi::OsString;

use anyhow::Result;
use geoshard_jobs::lake::MaxRejects;
use geoshard_jobs::topics::{ProduceJob, ProduceOptions, Produced, SendOptions, produce};
use geoshard_jobs::units::max_rejects;
use geoshard_jobs::{JobError, options};

use crate::exit::{Outcome, counted, tell};
use crate::input_flags::InputFlags;
use crate::output;
use crate::plan_flags::{LearnFlags, RouteFlags};
use crate::plan_table::PlanTable;
use crate::service::ServiceFlags;
use crate::terminal::Terminal;
use crate::topic_flags::{AssemblyFlags, MessageFlags, RiskFlags, SideFlags};
use crate::values::metres;

/// Write records to the partitions of a topic
#[derive(clap::Args)]
#[command(
    mut_group("LearnFlags", |group| group.requires("balance")),
    after_help = "\
A new topic stores its plan, --id-field, --cover, --halo and the columns of plain JSON, so later runs need no options.

Examples:
  geoshard produce events.geojsonl --to topic --balance
  geoshard produce events.geojsonl --to kafka://localhost:9092/events --plan plan.json -F kcat.conf
  geoshard produce vehicles.geojsonl --to topic --balance --halo 500m
  tail -f events.geojsonl | geoshard produce - --to redis://localhost:6379/events
  geoshard produce kafka://localhost:9092/raw --to kafka://localhost:9092/events --group keyer
  geoshard produce kafka://a:9092/raw --to kafka://b:9092/events --group keyer --schema-registry http://a:8081"
)]
pub struct Args {
    #[command(flatten)]
    input: InputFlags,

    /// A directory, kafka://host:port/name or redis://host:port/name; it is created if it is missing
    #[arg(long, value_name = "TOPIC", help_heading = None::<&str>)]
    to: OsString,

    /// With a topic as input, commit this group's offsets in it, and wait for more
    #[arg(long, value_name = "NAME", help_heading = "Topics")]
    group: Option<String>,

    /// With --group, stop where the input ends now
    #[arg(long, help_heading = "Topics")]
    until_end: bool,

    /// With a topic as input, keep each message's key, and put the new one in the header route_key
    #[arg(long, help_heading = "Topics")]
    keep_key: bool,

    /// With --group, stop before committing more rejected messages than this count, or share of the latest [default: 90%]
    #[arg(long, value_name = "N", value_parser = max_rejects, help_heading = "Topics")]
    max_rejects: Option<MaxRejects>,

    #[command(flatten)]
    risk: RiskFlags,

    #[command(flatten)]
    service: ServiceFlags,

    /// Learn a balanced plan from the input first
    #[arg(long, conflicts_with_all = ["plan", "areas", "strategy", "key_field", "bounds", "batch_bytes"])]
    balance: bool,

    /// Also send a marked copy of each event to every other partition within this distance, such as 500m
    #[arg(long, value_name = "DISTANCE", value_parser = metres)]
    halo: Option<f64>,

    /// Print the summary as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    route: RouteFlags,

    #[command(flatten)]
    learn: LearnFlags,

    #[command(flatten)]
    messages: MessageFlags,

    #[command(flatten)]
    assembly: AssemblyFlags,

    #[command(flatten)]
    sides: SideFlags,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let [source_settings, target_settings] = args.sides.job()?;
    let options = options!(ProduceOptions {
        source_settings,
        target_settings,
        keep_key: args.keep_key,
        max_rejects: args.max_rejects,
        route: args.route.job(),
        balance: args.balance.then(|| args.learn.job()),
        sending: options!(SendOptions {
            envelopes: args.route.envelopes.job(),
            max_message_bytes: args.messages.max_message_bytes,
            halo_m: args.halo,
        }),
        group: args.group.clone(),
        until_end: args.until_end,
        assembly: args.assembly.job(),
        accept_risk: args.risk.accept_risk,
    });
    let input = args.input.job()?;
    let produced = if options.is_service() {
        let log = args.service.start("relay", &input.address, &args.to)?;
        match produce(&input, &args.to, &options, &log) {
            Err(JobError::Cancelled) => return Ok(Outcome::Done),
            other => other?,
        }
    } else {
        args.service.refuse("--group, and no --until-end")?;
        // Until all is open a signal ends the process at once, so that nobody waits for a silent broker.
        let job = ProduceJob::open(&input, &args.to, &options, &Terminal::observer())?;
        if let Some(learned) = job.learned().filter(|_| !args.json) {
            tell(PlanTable(learned).to_string());
        }
        job.run(&Terminal::until_signal()?)?
    };
    if args.json {
        output::print_json(&produced)?;
    } else {
        tell(summary(&produced));
    }
    Ok(Outcome::with_problems(produced.rejected + produced.lost))
}

fn summary(produced: &Produced) -> String {
    let topics = produced.destinations.iter().map(|to| {
        format!("{}: {}, plan {}", to.topic, counted(to.partitions.into(), "partition"), to.plan_id)
    });
    let earlier = produced.migrated_from.as_ref();
    let copies = produced.halo_copies.map(|count| match count {
        1 => " and 1 halo copy".to_owned(),
        _ => format!(" and {count} halo copies"),
    });
    format!(
        "Wrote {}{} to {}{}",
        counted(produced.produced, "record"),
        copies.unwrap_or_default(),
        earlier.map(|old| format!("{old} and, after its migration, to ")).unwrap_or_default(),
        Vec::from_iter(topics).join(", and to ")
    )
}
