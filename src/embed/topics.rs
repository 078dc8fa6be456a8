//! Opening what `produce`, `consume`, `chunk` and `assemble` work with.

use std::ffi::OsStr;

use anyhow::Result;
use geoshard_core::{Plan, PlanOptions};
use geoshard_stream::{Keyer, Producer};

use super::{Words, parse};
use crate::plan_flags::EnvelopeFlags;
use crate::topic_flags::{BrokerFlags, ClaimFlags, MessageFlags, RiskFlags};

/// Some flags, beside `--claim-store`.
#[derive(clap::Args)]
struct WithClaims<Flags: clap::Args> {
    #[command(flatten)]
    flags: Flags,
    #[command(flatten)]
    claims: ClaimFlags,
}

#[derive(clap::Args)]
struct ProducerFlags {
    #[arg(long)]
    seed: Option<u64>,
    #[command(flatten)]
    envelopes: EnvelopeFlags,
    #[command(flatten)]
    messages: MessageFlags,
    #[command(flatten)]
    broker: BrokerFlags,
    #[command(flatten)]
    risk: RiskFlags,
}

/// With no plan it takes the topic's, or for a new topic the default.
pub fn producer(address: &OsStr, plan: Option<Plan>, words: Words) -> Result<(Producer, Keyer)> {
    let WithClaims::<ProducerFlags> { flags, claims } = parse(words)?;
    let topic = flags.broker.topic_at_risk(address, &flags.risk)?;
    let plan = match plan.map_or_else(|| topic.current()?.stored_plan(), |plan| Ok(Some(plan)))? {
        Some(plan) => plan,
        None => {
            let mut options = PlanOptions::default();
            options.partitions = topic.partitions()?;
            Plan::new(options)?
        }
    };
    // All that can be refused comes first, so that a mistake creates no topic.
    flags.envelopes.configure(Keyer::new(plan.clone()))?;
    let mut options = flags.messages.options(&claims);
    options.seed = flags.seed;
    let producer = topic.producer(&plan, &options)?;
    let keyer = flags.envelopes.configure(producer.keyer())?;
    Ok((producer, keyer))
}
