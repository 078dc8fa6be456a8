//! The latest look, in Prometheus's text format.
//!
//! No label comes from a message. A hot cell is its rank, and its place is a value.

use std::net::SocketAddr;
use std::sync::{Arc, PoisonError, RwLock};

use anyhow::Result;
use geoshard_stream::{BusyCell, PartitionState, PartitionView, Phase, Topic, View};

use crate::exit::tell;
use crate::prometheus::{self, Page, flag, quoted};

pub struct Metrics {
    /// Those of every series: the topic as it was named, and the group.
    labels: String,
    page: Arc<RwLock<String>>,
}

impl Metrics {
    pub fn serve(address: SocketAddr, topic: &Topic, first: &View) -> Result<Self> {
        let group = first.group.as_deref().map(|group| format!(",group={}", quoted(group)));
        let labels = format!("topic={}{}", quoted(&topic.to_string()), group.unwrap_or_default());
        let metrics = Self { labels, page: Arc::default() };
        metrics.update(Some(first));
        let page = metrics.page.clone();
        let latest = move || (200, page.read().unwrap_or_else(PoisonError::into_inner).clone());
        let address = prometheus::serve(address, move |path| (path == "/metrics").then(&latest))?;
        tell(format!("Serving metrics at http://{address}/metrics"));
        Ok(metrics)
    }

    /// With no view, the page says only that the look failed.
    pub fn update(&self, view: Option<&View>) {
        let mut page = Page::new(&self.labels);
        page.one("up", "Whether the last look at the topic succeeded.", flag(view.is_some()));
        view.inspect(|view| add(&mut page, view));
        *self.page.write().unwrap_or_else(PoisonError::into_inner) = page.text;
    }
}

fn add(page: &mut Page<'_>, view: &View) {
    let count = |count: u64| Some(count as f64);
    page.one("messages_per_second", "The topic's rate.", Some(view.rate));
    page.one(
        "lag_messages",
        "Messages that the group has not committed.",
        view.lag.and_then(count),
    );
    page.one(
        "window_events",
        "Events that loads and hot cells are measured on.",
        count(view.events),
    );
    page.one("window_halo_copies", "Halo copies beside those events.", count(view.halo_copies));
    page.one("imbalance_ratio", "The fullest partition over the mean.", view.imbalance);
    page.one(
        "chance_imbalance_ratio",
        "The imbalance that chance alone gives.",
        view.chance_imbalance,
    );
    page.one("skewed", "Whether any partition is hot.", flag(view.skewed));
    page.one(
        "unfinished_chunk_groups",
        "Events that lack some of their chunks.",
        count(view.unfinished_chunk_groups),
    );
    page.one("dead_letters", "Dead letters that are not dismissed.", count(view.dead_letters));
    page.one(
        "migrating",
        "Whether producers write to two topics.",
        flag(view.migration == Phase::DualWrite),
    );

    let mut each = |name, help, value: &dyn Fn(&PartitionView) -> Option<f64>| {
        let series = view
            .partitions
            .iter()
            .map(|one| (format!(",partition=\"{}\"", one.partition), value(one)));
        page.each(&format!("partition_{name}"), help, series);
    };
    let is_in = |state| move |one: &PartitionView| one.lag.and(flag(one.state == state));
    each("messages_per_second", "The partition's rate.", &|one| Some(one.rate));
    each("lag_messages", "Its messages that the group has not committed.", &|one| {
        one.lag.and_then(count)
    });
    each("hot", "Whether it has more load than the limit and chance explain.", &|one| {
        flag(one.hot)
    });
    each(
        "behind",
        "Whether over ten seconds' worth of messages wait.",
        &is_in(PartitionState::Behind),
    );
    each(
        "stalled",
        "Whether messages have long waited with no commit.",
        &is_in(PartitionState::Stalled),
    );

    let mut each = |name, help, value: &dyn Fn(&BusyCell) -> Option<f64>| {
        let series =
            (1..).zip(&view.hottest).map(|(rank, cell)| (format!(",rank=\"{rank}\""), value(cell)));
        page.each(&format!("hot_cell_{name}"), help, series);
    };
    each("share_ratio", "The cell's share of the events.", &|cell| Some(cell.share));
    each("partition", "The cell's partition.", &|cell| Some(cell.partition.into()));
    each("longitude_degrees", "The longitude of the cell's middle.", &|cell| cell.lon);
    each("latitude_degrees", "The latitude of the cell's middle.", &|cell| cell.lat);
}
