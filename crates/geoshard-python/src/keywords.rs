//! A call's keywords, as the typed options of a workflow. Python has already refused unknown names.

use std::fmt::Display;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::str::FromStr;

use geoshard_core::PlanOptions;
use geoshard_io::{Location, ReadOptions};
use geoshard_jobs::map::MapOptions;
use geoshard_jobs::routing::{
    Assignment, EnvelopeOptions, Learning, Remedy, RouteOptions, StrategyOptions, Tuning,
};
use geoshard_jobs::topics::{SendOptions, SideSettings, TopicOptions};
use geoshard_jobs::{AreaOptions, InputOptions, JobError, RunOptions, options, units};
use geoshard_stream::{AssemblyOptions, BrokerOptions};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::error::{Failure, Result};

const MOST_THREADS: usize = 1024;

/// What `geoshard._options.keywords` gives. No value is `None`.
#[derive(FromPyObject)]
pub struct Keywords<'py>(Bound<'py, PyDict>);

pub fn misuse(reason: impl ToString) -> Failure {
    JobError::Option(reason.to_string()).into()
}

impl Keywords<'_> {
    /// Any value may also be given as text, so each is read from that.
    pub fn with<T, E: Display>(
        &self,
        name: &str,
        parse: impl FnOnce(&str) -> std::result::Result<T, E>,
    ) -> Result<Option<T>> {
        let Some(value) = self.0.get_item(name)? else { return Ok(None) };
        let text = value.str()?.to_string();
        parse(&text)
            .map(Some)
            .map_err(|error| misuse(format!("{name}= cannot be {text:?}: {error}")))
    }

    pub fn get<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>> {
        self.with(name, str::parse)
    }

    /// One of some names, in any case.
    pub fn named<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>> {
        self.with(name, |text| text.to_ascii_lowercase().parse())
    }

    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        self.with(name, |text| {
            let found = choices.iter().find(|(choice, _)| choice.eq_ignore_ascii_case(text));
            let names = || Vec::from_iter(choices.iter().map(|(choice, _)| *choice)).join(", ");
            found.map(|(_, value)| *value).ok_or_else(|| format!("give one of {}", names()))
        })
    }

    pub fn flag(&self, name: &str) -> Result<bool> {
        Ok(self.0.get_item(name)?.map(|value| value.is_truthy()).transpose()?.unwrap_or(false))
    }

    pub fn list(&self, name: &str) -> Result<Vec<String>> {
        Ok(self.0.get_item(name)?.map(|value| value.extract()).transpose()?.unwrap_or_default())
    }

    pub fn path(&self, name: &str) -> Result<Option<PathBuf>> {
        Ok(self.0.get_item(name)?.map(|value| value.extract()).transpose()?)
    }

    pub fn location(&self, name: &str) -> Result<Option<Location>> {
        self.path(name)?.map(|path| Location::parse(path).map_err(misuse)).transpose()
    }

    pub fn input(&self, address: PathBuf) -> Result<InputOptions> {
        Ok(options!(InputOptions {
            address: address.into(),
            read: self.read()?,
            topics: self.topics()?,
            run: self.run()?,
        }))
    }

    pub fn read(&self) -> Result<ReadOptions> {
        let (geometry_column, lon, lat) =
            (self.get("geometry_column")?, self.get("lon_column")?, self.get("lat_column")?);
        if lon.is_some() != lat.is_some() || (lon.is_some() && geometry_column.is_some()) {
            return Err(misuse("give lon_column= and lat_column=, or else geometry_column="));
        }
        let column_type = |text: &String| {
            text.parse().map_err(|error| misuse(format!("type= cannot be {text:?}: {error}")))
        };
        Ok(options!(ReadOptions {
            types: self.list("type")?.iter().map(column_type).collect::<Result<_>>()?,
            format: self.get("input_format")?,
            crs: self.get("crs")?,
            encoding: self.get("encoding")?,
            coordinate_columns: lon.zip(lat),
            geometry_column,
            pair_order: self.get("pair_order")?,
            layer: self.get("layer")?,
            records_path: self.get("records_path")?,
            // The rest is for blocks, batches and the workflow's own work.
            memory: self.with("memory", units::size)?.map(|bytes| bytes / 2),
        }))
    }

    pub fn run(&self) -> Result<RunOptions> {
        let threads = self.with("threads", |text| {
            let count =
                text.parse().ok().filter(|count: &NonZeroUsize| count.get() <= MOST_THREADS);
            count.ok_or(format!("give 1 to {MOST_THREADS}"))
        })?;
        Ok(options!(RunOptions { rejects: self.path("rejects")?, threads }))
    }

    pub fn topics(&self) -> Result<TopicOptions> {
        let mut broker = BrokerOptions::default();
        broker.timeout = self.with("timeout", units::duration)?.unwrap_or(broker.timeout);
        broker.accept_risk = self.flag("accept_risk")?;
        if let Some(settings) = self.0.get_item("settings")? {
            broker.kafka = settings.extract()?;
        }
        Ok(options!(TopicOptions {
            broker,
            settings_file: self.path("settings_file")?,
            claim_store: self.location("claim_store")?,
            schemas: TopicOptions::parse_schemas(
                self.get::<String>("schema_registry")?.as_deref(),
                self.path("schema")?.as_deref(),
                self.get::<String>("schema_message")?.as_deref(),
            )?,
        }))
    }

    /// Of a relay's `source` or `target`.
    pub fn side(&self, side: &str) -> Result<SideSettings> {
        let settings = self.0.get_item(format!("{side}_settings"))?.map(|all| all.extract());
        Ok(options!(SideSettings {
            settings: settings.transpose()?.unwrap_or_default(),
            file: self.path(&format!("{side}_settings_file"))?,
        }))
    }

    /// A workflow adds the claim store.
    pub fn assembly(&self) -> Result<AssemblyOptions> {
        let usual = AssemblyOptions::default();
        Ok(options!(AssemblyOptions {
            timeout: self.with("reassembly_timeout", units::duration)?.unwrap_or(usual.timeout),
            max_held_bytes: self
                .with("max_held_bytes", units::size_in_memory)?
                .unwrap_or(usual.max_held_bytes),
        }))
    }

    pub fn areas(&self) -> Result<Option<AreaOptions>> {
        let snap_km = self.with("snap", units::kilometres)?;
        match (self.location("areas")?, self.get::<String>("area_field")?) {
            (None, None) if snap_km.is_none() => Ok(None),
            (Some(file), Some(field)) => {
                let mut areas = AreaOptions::new(file, field);
                areas.snap_km = snap_km.unwrap_or(0.0);
                Ok(Some(areas))
            }
            _ => Err(misuse("areas= and area_field= go together, and snap= needs them")),
        }
    }

    pub fn map(&self) -> Result<MapOptions> {
        Ok(options!(MapOptions { report: self.path("report")?, geojson: self.path("geojson")? }))
    }

    pub fn keys(&self) -> Result<PlanOptions> {
        Ok(options!(PlanOptions {
            grid: self.named("grid")?,
            resolution: self.get("resolution")?,
            partitions: self.get("partitions")?,
            hash: self.named("hash")?,
            anchor: self.named("anchor")?,
        }))
    }

    pub fn tuning(&self) -> Result<Tuning> {
        let remedies =
            [("salt", Remedy::Salt), ("reverse", Remedy::Reverse), ("hash", Remedy::Hash)];
        Ok(options!(Tuning {
            spread: self.choice("spread", &remedies)?,
            salts: self.get("salts")?,
            batch_bytes: self.with("batch_bytes", units::batch_size)?,
        }))
    }

    pub fn strategy(&self) -> Result<StrategyOptions> {
        let bounds = self.get::<String>("bounds")?;
        Ok(options!(StrategyOptions {
            strategy: self.named("strategy")?,
            key_fields: self.list("key_field")?,
            bounds: bounds.iter().flat_map(|all| all.split(',')).map(String::from).collect(),
            tuning: self.tuning()?,
        }))
    }

    pub fn route(&self) -> Result<RouteOptions> {
        Ok(options!(RouteOptions {
            keys: self.keys()?,
            seed: self.get("seed")?,
            strategy: self.strategy()?,
            areas: self.areas()?,
        }))
    }

    pub fn sending(&self) -> Result<SendOptions> {
        Ok(options!(SendOptions {
            envelopes: options!(EnvelopeOptions {
                id_fields: self.list("id_field")?,
                cover: self.get("cover")?
            }),
            max_message_bytes: self.with("max_message_bytes", units::size_in_memory)?,
            halo_m: self.with("halo", units::metres)?,
        }))
    }

    pub fn learning(&self) -> Result<Learning> {
        Ok(options!(Learning {
            assign: self
                .choice("assign", &[("range", Assignment::Range), ("hash", Assignment::Hash)])?,
            max_imbalance: self.get("max_imbalance")?,
            ranges_per_partition: self.get("ranges_per_partition")?,
            salt: self.flag("salt")?,
            max_salts: self.get("max_salts")?,
            rate: self.get("rate")?,
            capacity: self.get("capacity")?,
            sample: self.get("sample")?,
            radius_km: self.get("radius")?,
        }))
    }
}
