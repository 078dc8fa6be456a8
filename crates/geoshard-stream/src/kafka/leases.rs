//! Producers' leases, as messages in a topic that keeps them for an hour.

use std::collections::BTreeMap;
use std::time::Duration;

use super::side::SideTopic;
use super::sink::KafkaSink;
use super::source::KafkaSource;
use crate::backend::{LEASE, Lease, Leases, Sink, Source, now_ms, read_between};
use crate::error::Result;
use crate::wire::Wire;

const AN_HOUR: [(&str, &str); 3] =
    [("cleanup.policy", "delete"), ("retention.ms", "3600000"), ("segment.ms", "3600000")];

pub(super) struct LeaseTopic {
    side: SideTopic,
    sink: Option<KafkaSink>,
}

impl LeaseTopic {
    pub(super) fn new(side: SideTopic) -> Self {
        Self { side, sink: None }
    }
}

impl Leases for LeaseTopic {
    fn hold(&mut self, holder: &str, term: Duration) -> Result<()> {
        let mut sink = self.sink.take().map_or_else(|| self.side.open_sink(&AN_HOUR), Ok)?;
        let value = Lease::to_json(holder, term);
        sink.send(0, &Wire { value: value.as_bytes(), ..Wire::default() }, true)?;
        sink.flush()?;
        self.sink = Some(sink);
        Ok(())
    }

    fn living(&mut self) -> Result<Vec<String>> {
        if self.side.topic.partition_count()?.is_none() {
            return Ok(Vec::new());
        }
        let mut source = KafkaSource::open(&self.side.topic, 1, None)?;
        let spans = source.spans()?;
        let mut starts = source.starts_at(&spans, now_ms() - 2 * LEASE.as_millis() as u64)?;
        let mut latest = BTreeMap::new();
        read_between(&mut source, &mut starts, &spans, |_, received| {
            let lease = serde_json::from_slice::<Lease>(&received.wire.value).ok();
            latest.extend(lease.map(|lease| (lease.holder.clone(), lease.is_live())));
        })?;
        Ok(latest.into_iter().filter_map(|(holder, is_live)| is_live.then_some(holder)).collect())
    }
}
