//! The latest look, in Prometheus's text format.
//!
//! No label comes from a message. A hot cell is its rank, and its place is a value.

use std::net::SocketAddr;
use std::sync::{Arc, PoisonError, RwLock};

use anyhow::{Result, anyhow};
use geoshard_stream::{BusyCell, PartitionState, PartitionView, Phase, Topic, View};
use tiny_http::{Header, Response, Server};

use crate::exit::tell;

pub struct Metrics {
    /// Those of every series: the topic as it was named, and the group.
    labels: String,
    page: Arc<RwLock<String>>,
}

impl Metrics {
    pub fn serve(address: SocketAddr, topic: &Topic, first: &View) -> Result<Self> {
        let server = Server::http(address)
            .map_err(|error| anyhow!("cannot listen on {address}: {error}"))?;
        let group = first.group.as_deref().map(|group| format!(",group={}", quoted(group)));
        let labels = format!("topic={}{}", quoted(&topic.to_string()), group.unwrap_or_default());
        let metrics = Self { labels, page: Arc::default() };
        metrics.update(Some(first));
        tell(format!("Serving metrics at http://{}/metrics", server.server_addr()));
        let page = metrics.page.clone();
        let kind = Header::from_bytes("Content-Type", "text/plain; version=0.0.4; charset=utf-8");
        let kind = kind.expect("it is ASCII");
        std::thread::spawn(move || {
            for request in server.incoming_requests() {
                let response = match request.url().split('?').next() {
                    Some("/metrics") => {
                        Response::from_string(&*page.read().unwrap_or_else(PoisonError::into_inner))
                    }
                    _ => Response::from_string("The metrics are at /metrics.\n")
                        .with_status_code(404),
                };
                // A client that has gone is its own affair.
                let _ = request.respond(response.with_header(kind.clone()));
            }
        });
        Ok(metrics)
    }

    /// With no view, the page says only that the look failed.
    pub fn update(&self, view: Option<&View>) {
        let mut page = Page { labels: &self.labels, text: String::new() };
        page.one("up", "Whether the last look at the topic succeeded.", flag(view.is_some()));
        view.inspect(|view| page.add(view));
        *self.page.write().unwrap_or_else(PoisonError::into_inner) = page.text;
    }
}

struct Page<'a> {
    labels: &'a str,
    text: String,
}

impl Page<'_> {
    fn add(&mut self, view: &View) {
        let count = |count: u64| Some(count as f64);
        self.one("messages_per_second", "The topic's rate.", Some(view.rate));
        self.one(
            "lag_messages",
            "Messages that the group has not committed.",
            view.lag.and_then(count),
        );
        self.one(
            "window_events",
            "Events that loads and hot cells are measured on.",
            count(view.events),
        );
        self.one("window_halo_copies", "Halo copies beside those events.", count(view.halo_copies));
        self.one("imbalance_ratio", "The fullest partition over the mean.", view.imbalance);
        self.one(
            "chance_imbalance_ratio",
            "The imbalance that chance alone gives.",
            view.chance_imbalance,
        );
        self.one("skewed", "Whether any partition is hot.", flag(view.skewed));
        self.one(
            "unfinished_chunk_groups",
            "Events that lack some of their chunks.",
            count(view.unfinished_chunk_groups),
        );
        self.one("dead_letters", "Dead letters that are not dismissed.", count(view.dead_letters));
        self.one(
            "migrating",
            "Whether producers write to two topics.",
            flag(view.migration == Phase::DualWrite),
        );

        let mut each = |name, help, value: &dyn Fn(&PartitionView) -> Option<f64>| {
            let series = view
                .partitions
                .iter()
                .map(|one| (format!(",partition=\"{}\"", one.partition), value(one)));
            self.gauge(&format!("partition_{name}"), help, series);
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
            let series = (1..)
                .zip(&view.hottest)
                .map(|(rank, cell)| (format!(",rank=\"{rank}\""), value(cell)));
            self.gauge(&format!("hot_cell_{name}"), help, series);
        };
        each("share_ratio", "The cell's share of the events.", &|cell| Some(cell.share));
        each("partition", "The cell's partition.", &|cell| Some(cell.partition.into()));
        each("longitude_degrees", "The longitude of the cell's middle.", &|cell| cell.lon);
        each("latitude_degrees", "The latitude of the cell's middle.", &|cell| cell.lat);
    }

    fn one(&mut self, name: &str, help: &str, value: Option<f64>) {
        self.gauge(name, help, [(String::new(), value)].into_iter());
    }

    fn gauge(
        &mut self,
        name: &str,
        help: &str,
        series: impl Iterator<Item = (String, Option<f64>)>,
    ) {
        let line = |(more, value): (_, Option<f64>)| {
            Some(format!("geoshard_{name}{{{}{more}}} {}\n", self.labels, value?))
        };
        let lines = String::from_iter(series.filter_map(line));
        if !lines.is_empty() {
            self.text +=
                &format!("# HELP geoshard_{name} {help}\n# TYPE geoshard_{name} gauge\n{lines}");
        }
    }
}

fn flag(holds: bool) -> Option<f64> {
    Some(u8::from(holds).into())
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
}
