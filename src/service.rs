//! What a relay or a sink shows of itself: a log, metrics and a health check.

use std::ffi::OsStr;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use geoshard_jobs::{Notice, Observer, ServiceStatus};
use tracing::{error, info, warn};

use crate::exit::{self, safe, usage};
use crate::prometheus::{self, Page, flag, quoted};
use crate::terminal::Terminal;

#[derive(clap::Args)]
pub struct ServiceFlags {
    /// Serve Prometheus metrics at /metrics, and a health check at /health
    #[arg(long, value_name = "IP:PORT", help_heading = "Services")]
    listen: Option<SocketAddr>,

    /// The form of the log on standard error [default: text]
    #[arg(long, value_name = "FORMAT", help_heading = "Services")]
    log_format: Option<LogFormat>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

struct Log {
    signals: Arc<dyn Observer>,
    status: Arc<Mutex<ServiceStatus>>,
}

impl ServiceFlags {
    /// For a run that ends by itself. `service` has the flags that would make it one.
    pub fn refuse(&self, service: &str) -> Result<()> {
        match self.listen.is_some() || self.log_format.is_some() {
            true => Err(usage(format!("--listen and --log-format need {service}"))),
            false => Ok(()),
        }
    }

    /// From now on, all that the command tells goes to the log.
    pub fn start(&self, kind: &str, source: &OsStr, target: &OsStr) -> Result<Arc<dyn Observer>> {
        let log = tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false);
        // It fails only where a program that embeds the command has a subscriber already.
        let _ = match self.log_format {
            Some(LogFormat::Json) => log.json().flatten_event(true).try_init(),
            _ => log.try_init(),
        };
        exit::tell_through(|line| match line.strip_prefix("error: ") {
            Some(reason) => error!("{reason}"),
            None => info!("{line}"),
        });
        let [source, target] = [source, target].map(|address| safe(&address.to_string_lossy()));
        info!("Starting the {kind} from {source} to {target}");
        return_freed_memory();
        let status = Arc::<Mutex<ServiceStatus>>::default();
        if let Some(address) = self.listen {
            let labels = format!(
                "service={},source={},target={}",
                quoted(kind),
                quoted(&source),
                quoted(&target)
            );
            let shared = status.clone();
            let page = move |path: &str| {
                let status = *shared.lock().unwrap_or_else(PoisonError::into_inner);
                match path {
                    "/metrics" => Some((200, metrics(&labels, &status))),
                    "/health" if status.is_up => Some((200, "up\n".to_owned())),
                    "/health" => Some((503, "waiting\n".to_owned())),
                    _ => None,
                }
            };
            info!("Serving metrics at http://{}/metrics", prometheus::serve(address, page)?);
        }
        Ok(Arc::new(Log { signals: Terminal::until_signal_once_open(), status }))
    }
}

impl Observer for Log {
    fn notice(&self, notice: Notice<'_>) {
        let text = safe(&notice.to_string());
        match notice.is_loss() || matches!(notice, Notice::Outage(_)) {
            true => warn!("{text}"),
            false => info!("{text}"),
        }
    }

    fn status(&self, status: &ServiceStatus) {
        *self.status.lock().unwrap_or_else(PoisonError::into_inner) = *status;
    }

    fn is_cancelled(&self) -> bool {
        self.signals.is_cancelled()
    }
}

fn metrics(labels: &str, status: &ServiceStatus) -> String {
    let mut page = Page::new(labels);
    page.one("service_up", "Whether it has its input and its target.", flag(status.is_up));
    for (name, help, count) in [
        ("messages", "Messages that it has dealt with.", status.messages),
        ("rejected_messages", "Those that became dead letters.", status.rejected),
        ("losses", "Times that the input could not deliver something.", status.lost),
        ("commits", "Commits, of offsets or to the lake.", status.commits),
        ("outages", "Times that it has had to wait and start again.", status.outages),
    ] {
        page.one(&format!("service_{name}_total"), help, Some(count as f64));
    }
    let last = status.last_message_ms.map(|time| time as f64 / 1e3);
    page.one(
        "service_last_message_timestamp_seconds",
        "The timestamp of the last message that it has committed.",
        last,
    );
    page.text
}

/// By default glibc learns to keep large blocks, in an arena for each thread. A sink then holds half as much again.
fn return_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[expect(unsafe_code, reason = "the allocator has no other switch")]
    // SAFETY: it takes two plain numbers, and locks the allocator itself.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
    }
}
