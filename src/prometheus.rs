//! Prometheus's text format, and a server for pages in it.

use std::net::SocketAddr;

use anyhow::{Result, anyhow};
use tiny_http::{Header, Response, Server};

/// Answers on a thread of its own, and gives the address that it has. `page` gives a path's status and text.
pub fn serve(
    address: SocketAddr,
    page: impl Fn(&str) -> Option<(u16, String)> + Send + 'static,
) -> Result<String> {
    let server =
        Server::http(address).map_err(|error| anyhow!("cannot listen on {address}: {error}"))?;
    let (address, kind) =
        (server.server_addr().to_string(), "text/plain; version=0.0.4; charset=utf-8");
    let kind = Header::from_bytes("Content-Type", kind).expect("it is ASCII");
    std::thread::spawn(move || {
        for request in server.incoming_requests() {
            let found = request.url().split('?').next().and_then(&page);
            let (status, text) =
                found.unwrap_or((404, "The metrics are at /metrics.\n".to_owned()));
            // A client that has gone is its own affair.
            let _ = request.respond(
                Response::from_string(text).with_status_code(status).with_header(kind.clone()),
            );
        }
    });
    Ok(address)
}

pub struct Page<'a> {
    /// Those of every series.
    labels: &'a str,
    pub text: String,
}

impl<'a> Page<'a> {
    pub fn new(labels: &'a str) -> Self {
        Self { labels, text: String::new() }
    }

    pub fn one(&mut self, name: &str, help: &str, value: Option<f64>) {
        self.each(name, help, [(String::new(), value)].into_iter());
    }

    /// Each series has its further labels, after a comma. A name that ends in `_total` is a counter's.
    pub fn each(
        &mut self,
        name: &str,
        help: &str,
        series: impl Iterator<Item = (String, Option<f64>)>,
    ) {
        let line = |(more, value): (_, Option<f64>)| {
            Some(format!("geoshard_{name}{{{}{more}}} {}\n", self.labels, value?))
        };
        let lines = String::from_iter(series.filter_map(line));
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        if !lines.is_empty() {
            self.text +=
                &format!("# HELP geoshard_{name} {help}\n# TYPE geoshard_{name} {kind}\n{lines}");
        }
    }
}

pub fn flag(holds: bool) -> Option<f64> {
    Some(u8::from(holds).into())
}

pub fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
}
