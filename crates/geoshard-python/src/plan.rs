//! A plan, and the routing of single records and of points.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::thread::available_parallelism;

use geoshard_core::{self as core, Borders, KeylessPartitioner, LonLat, Record, Rejection, Route};
use geoshard_jobs::plans::{self, OldPlan, PlanningOptions, RangeChange, RangesOptions};
use geoshard_jobs::routing::plan_at;
use geoshard_jobs::territory::{self, TerritoryOptions};
use geoshard_jobs::{JobError, options, units};
use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyTuple, PyType};
use pyo3::{intern, types::PyDict};

use crate::error::Result;
use crate::keywords::{Keywords, misuse};
use crate::observer::observed;
use crate::record::{Columns, json_of, plain_point, with_record};

/// The partition of a point that was rejected.
const NOWHERE: i32 = -1;
const POINTS_WORTH_A_THREAD: usize = 8192;

#[pyclass(frozen, module = "geoshard._native")]
pub struct Plan {
    pub plan: core::Plan,
    #[pyo3(get)]
    pub seed: Option<u64>,
    /// Whether the anchor alone decides a route.
    goes_by_anchor: bool,
    /// For a strategy with no key. Its users never wait for the GIL while they hold it.
    partitioner: Option<Mutex<KeylessPartitioner>>,
    /// Made at the first question about them.
    borders: OnceLock<std::result::Result<Borders, core::BorderError>>,
}

impl Plan {
    pub fn new(plan: core::Plan, seed: Option<u64>) -> Self {
        let is_keyless = plan.keyless_partitioner(0).partition(0).is_some();
        let partitioner =
            is_keyless.then(|| plan.keyless_partitioner(seed.unwrap_or_default()).into());
        Self {
            goes_by_anchor: plan.keeps_order() && plan.field_key().is_none(),
            partitioner,
            borders: OnceLock::new(),
            plan,
            seed,
        }
    }

    /// Only a strategy with no key has state to share, so other plans route on many threads at once.
    pub fn with_partitioner<R>(&self, assign: impl FnOnce(&mut KeylessPartitioner) -> R) -> R {
        match &self.partitioner {
            Some(partitioner) => {
                assign(&mut partitioner.lock().unwrap_or_else(PoisonError::into_inner))
            }
            None => assign(&mut self.plan.keyless_partitioner(0)),
        }
    }

    fn borders(&self) -> std::result::Result<&Borders, JobError> {
        self.borders
            .get_or_init(|| Borders::new(&self.plan))
            .as_ref()
            .map_err(|own| own.clone().into())
    }

    fn changed(&self, py: Python<'_>, change: Option<RangeChange>) -> Result<plans::Ranges> {
        let (plan, options) = (self.plan.clone(), options!(RangesOptions { change }));
        observed(py, move |observer| plans::ranges(&plan, &options, observer))
    }

    fn route_record(&self, record: &Record<'_>, partitioner: &mut KeylessPartitioner) -> Routed {
        let mut route = self.plan.route(record)?;
        partitioner.assign(&mut route, record.line().len());
        Ok(route)
    }

    /// Where the anchor alone does not decide, the point is routed as the GeoJSON of it would be.
    #[inline]
    fn route_point(&self, lon: f64, lat: f64, partitioner: &mut KeylessPartitioner) -> Routed {
        let mut needs_content = false;
        let route = self.plan.route_anchor(LonLat::new(lon, lat)?, || {
            needs_content = true;
            0
        });
        if !needs_content {
            return route;
        }
        let position = serde_json::json!([lon, lat]);
        let json = format!(r#"{{"type":"Point","coordinates":{position}}}"#);
        self.route_record(&Record::parse(json.as_bytes())?, partitioner)
    }

    fn partition_share(&self, lon: &[f64], lat: &[f64], out: &mut [i32]) {
        self.with_partitioner(|partitioner| {
            for ((&lon, &lat), out) in lon.iter().zip(lat).zip(out) {
                if let Ok(route) = self.route_point(lon, lat, partitioner) {
                    *out = route.partition().cast_signed();
                }
            }
        })
    }
}

/// The plan that a learned one is to replace.
#[derive(FromPyObject)]
enum Old<'py> {
    Loaded(Bound<'py, Plan>),
    At(OsString),
}

type Routed = std::result::Result<Route, Rejection>;

/// A `geoshard.Route`. Its own `__new__` is Python, and slower than the routing.
pub fn route_object<'py>(py: Python<'py>, route: &Route) -> Result<Bound<'py, PyAny>> {
    static CLASS: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    static NEW: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let class = CLASS.import(py, "geoshard._values", "Route")?;
    let new = NEW.get_or_try_init(py, || {
        py.get_type::<PyTuple>().getattr(intern!(py, "__new__")).map(Bound::unbind)
    })?;
    let key = route.key();
    Ok(new.bind(py).call1((class, (key.is_some().then(|| key.as_str()), route.partition())))?)
}

#[pymethods]
impl Plan {
    #[staticmethod]
    fn describe(py: Python<'_>, keywords: Keywords<'_>) -> Result<Self> {
        let route = keywords.route()?;
        let seed = route.seed;
        Ok(Self::new(observed(py, move |observer| route.resolve(observer))?, seed))
    }

    /// Gives the plan, its report, and the count of records that it left out.
    #[staticmethod]
    fn learn(
        py: Python<'_>,
        source: PathBuf,
        old: Option<Old<'_>>,
        keywords: Keywords<'_>,
    ) -> Result<(Self, String, u64)> {
        let (input, seed) = (keywords.input(source)?, keywords.get("seed")?);
        let options = options!(PlanningOptions {
            keys: keywords.keys()?,
            seed,
            strategy: keywords.strategy()?,
            learning: keywords.learning()?,
            from: old.map(|old| match old {
                Old::Loaded(old) => OldPlan::Loaded(old.get().plan.clone().into()),
                Old::At(address) => OldPlan::At(address),
            }),
            last: keywords.get("last")?,
            since: keywords.with("since", units::duration)?,
            map: keywords.map()?,
            halo_m: keywords.with("halo", units::metres)?,
        });
        let made = observed(py, move |observer| plans::learn(&input, &options, observer))?;
        let report = serde_json::to_string(&made)?;
        Ok((Self::new(made.plan, seed), report, made.counts.left_out()))
    }

    #[staticmethod]
    fn load(
        py: Python<'_>,
        address: OsString,
        keywords: Keywords<'_>,
        seed: Option<u64>,
    ) -> Result<Self> {
        let topics = keywords.topics()?;
        Ok(Self::new(observed(py, move |_| plan_at(address, &topics))?, seed))
    }

    #[staticmethod]
    fn from_json(py: Python<'_>, text: &str, seed: Option<u64>) -> Result<Self> {
        Ok(Self::new(py.detach(|| core::Plan::from_json(text))?, seed))
    }

    fn to_json(&self) -> String {
        self.plan.to_json()
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> Result<()> {
        Ok(py.detach(|| plans::save(&self.plan, &path))?)
    }

    /// Each range's first key and its partition.
    fn ranges(&self, py: Python<'_>) -> Result<Vec<(Option<String>, u32)>> {
        let listed = self.changed(py, None)?.ranges;
        Ok(listed.into_iter().map(|range| (range.from, range.partition)).collect())
    }

    fn split(&self, py: Python<'_>, key: String) -> Result<Self> {
        Ok(Self::new(self.changed(py, Some(RangeChange::Split(key)))?.plan, self.seed))
    }

    fn merge(&self, py: Python<'_>, one: u32, other: u32) -> Result<Self> {
        Ok(Self::new(self.changed(py, Some(RangeChange::Merge(one, other)))?.plan, self.seed))
    }

    fn scan(&self, py: Python<'_>, first: String, last: String) -> Result<Vec<u32>> {
        let plan = self.plan.clone();
        Ok(observed(py, move |observer| plans::scan(&plan, &first, &last, observer))?.partitions)
    }

    /// A FeatureCollection, as JSON.
    fn territory(&self, py: Python<'_>, keywords: Keywords<'_>) -> Result<String> {
        let options = options!(TerritoryOptions {
            clip: keywords.with("clip", units::window)?,
            tolerance_m: keywords.with("tolerance", units::metres)?,
        });
        let plan = self.plan.clone();
        Ok(serde_json::to_string(&observed(py, move |_| territory::territories(&plan, &options))?)?)
    }

    fn partitions_for(
        &self,
        py: Python<'_>,
        geometry: Option<&Bound<'_, PyAny>>,
        keywords: Keywords<'_>,
    ) -> Result<Vec<u32>> {
        match (geometry, keywords.with("bbox", units::window)?) {
            (None, Some(window)) => {
                Ok(py.detach(|| self.borders().map(|own| own.partitions_in(window)))?)
            }
            (Some(geometry), None) => with_record(&json_of(geometry, true)?, None, |record| {
                let geometry = record.geometry();
                Ok(py.detach(|| self.borders().map(|own| own.partitions_for(geometry)))?)
            }),
            _ => Err(misuse("give either a geometry or bbox=")),
        }
    }

    fn joinability(&self, other: &Self) -> Result<String> {
        Ok(serde_json::to_string(&plans::joinability(&self.plan, &other.plan))?)
    }

    fn facts<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (plan, facts) = (&self.plan, PyDict::new(py));
        facts.set_item("id", plan.id().as_str())?;
        facts.set_item("partitions", plan.partitions())?;
        facts.set_item("grid", plan.has_cells().then(|| plan.grid().name()))?;
        facts.set_item("resolution", plan.has_cells().then(|| plan.resolution()))?;
        facts.set_item("strategy", plan.strategy().name())?;
        facts.set_item("key", plan.describe_key())?;
        facts.set_item("keeps_order", plan.keeps_order())?;
        facts.set_item("reads_fields", plan.field_key().is_some())?;
        Ok(facts)
    }

    fn route<'py>(
        &self,
        record: &Bound<'py, PyAny>,
        columns: Option<&Columns>,
    ) -> Result<Bound<'py, PyAny>> {
        let needs_only_anchor = self.goes_by_anchor && columns.is_none();
        if needs_only_anchor && let Some(point) = plain_point(record) {
            return route_object(record.py(), &self.plan.route_anchor(point, || 0)?);
        }
        let route = with_record(&json_of(record, !needs_only_anchor)?, columns, |record| {
            Ok(self.with_partitioner(|partitioner| self.route_record(record, partitioner))?)
        });
        route_object(record.py(), &route?)
    }

    fn partition_points(
        &self,
        py: Python<'_>,
        lon: PyBuffer<f64>,
        lat: PyBuffer<f64>,
        out: PyBuffer<i32>,
        threads: Option<NonZeroUsize>,
    ) -> Result<()> {
        // Copies, since another thread may write to the arrays once the GIL is released.
        let (lon, lat) = (lon.to_vec(py)?, lat.to_vec(py)?);
        let mut partitions = vec![NOWHERE; lon.len()];
        // A partitioner goes by the order of the points.
        let threads = match self.partitioner.is_none() && lon.len() > POINTS_WORTH_A_THREAD {
            true => threads.or(available_parallelism().ok()).map_or(1, NonZeroUsize::get),
            false => 1,
        };
        let size = lon.len().div_ceil(threads).max(POINTS_WORTH_A_THREAD);
        let mut shares = lon.chunks(size).zip(lat.chunks(size)).zip(partitions.chunks_mut(size));
        py.detach(|| {
            std::thread::scope(|scope| {
                let own = shares.next_back();
                for ((lon, lat), out) in shares {
                    scope.spawn(|| self.partition_share(lon, lat, out));
                }
                own.map(|((lon, lat), out)| self.partition_share(lon, lat, out))
            })
        });
        Ok(out.copy_from_slice(py, &partitions)?)
    }

    /// Raises what `partition_points` only marks.
    #[staticmethod]
    fn check_point(lon: f64, lat: f64) -> Result<()> {
        Ok(LonLat::new(lon, lat).map(drop)?)
    }
}
