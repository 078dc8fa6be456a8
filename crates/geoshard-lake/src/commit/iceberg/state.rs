//! An Iceberg table as a lake. Its files and columns are what Iceberg's metadata says, whoever changed them.
//!
//! The rest of a manifest is its state: the layout, the sources and the history.

use std::borrow::Cow;
use std::collections::HashMap;

use geoshard_io::iceberg::{Datum, LiveFile, MAIN, OTHERS, Table};
use geoshard_io::{Bounds, Location};

use super::columns::NumberedColumns;
use super::metrics::metric;
use super::rollback::{self, Found, STATE};
use crate::error::Result;
use crate::manifest::{DataFile, Manifest, StoredSchema, commit_id, generation_of, stays_inside};
use crate::write::SIDES;
use crate::{CommitSummary, LakeError, Operation};

const STILL_AN_INPUT: &str = "It can still be read, or be the input of a write to a new place";

const LOOSE: &str = "-loose";
const MERGES: &str = "-merged";

pub(crate) struct Opened {
    pub(crate) table: Table,
    /// The current snapshot's files, under the paths that the manifest has.
    pub(crate) folder: Location,
    /// `None` if the table is as any other engine's.
    pub(crate) manifest: Option<Manifest>,
    /// Why it must not be changed, though geoshard created it.
    pub(crate) fault: Option<String>,
    /// Whether a rollback has left engines with other columns than its files have.
    pub(crate) has_other_columns: bool,
    /// The manifest's state, as it was stored.
    pub(super) state: String,
    /// Whether the table's metadata has a state or columns that a rollback or a cherry-pick has outdated.
    pub(crate) is_undone: bool,
    /// By those paths.
    pub(super) files: HashMap<String, LiveFile>,
}

pub(super) fn to_text(manifest: &Manifest) -> String {
    let mut state = manifest.without_files();
    state.layout.iceberg = None;
    serde_json::to_string(&state).expect("a manifest has only plain fields")
}

/// A file's path in the table's folder. Iceberg has no other place for what a compaction must know of it.
pub(super) fn stored_path(file: &DataFile) -> String {
    let merges = if file.merges > 0 { format!("{MERGES}{}", file.merges) } else { String::new() };
    let (stem, loose) =
        (file.path.trim_end_matches(".parquet"), if file.loose { LOOSE } else { "" });
    format!("data/{stem}{loose}{merges}.parquet")
}

/// A file of a commit that the state would remember, and does not. It remembers them all afterwards.
fn take_unrecorded<'a>(state: &mut Manifest, files: &'a [LiveFile]) -> Option<&'a LiveFile> {
    let (oldest, mut found) = (state.commits.first()?.clone(), None);
    for file in files.iter().filter(|file| generation_of(&file.path) >= oldest.generation) {
        if let Some(id) = commit_id(&file.path).filter(|id| !state.has_commit(id)) {
            let unknown = CommitSummary {
                id: id.to_owned(),
                generation: generation_of(&file.path),
                time: oldest.time.clone(),
                operation: Operation::Append,
                rows_added: 0,
                rows_removed: 0,
                files_added: 0,
                files_removed: 0,
            };
            state.commits.insert(state.commits.len() - 1, unknown);
            found = Some(file);
        }
    }
    found
}

/// The box of a file's rows, from the bounds of the covering.
struct Covering {
    sides: [i32; 4],
    geometry: i32,
}

impl Covering {
    fn bounds(&self, file: &Datum, is_ours: bool) -> Option<Bounds> {
        let nulls = |id| metric(file, "null_value_counts", id).integer();
        let side = |at: usize| match metric(
            file,
            ["lower_bounds", "upper_bounds"][at / 2],
            self.sides[at],
        ) {
            Datum::Bytes(bytes) => (bytes[..].try_into().map(|own| f32::from_le_bytes(own).into()))
                .or(bytes[..].try_into().map(f64::from_le_bytes))
                .ok(),
            _ => None,
        };
        let stated = || Some([side(0)?, side(1)?, side(2)?, side(3)?].into());
        // Another engine's user may have left the covering null.
        let is_filled =
            is_ours || nulls(self.geometry).is_some_and(|own| Some(own) == nulls(self.sides[0]));
        match is_filled && nulls(self.sides[0]) == file["record_count"].integer() {
            true => None,
            false => stated().filter(|_| is_filled).or(Some([-180.0, -90.0, 180.0, 90.0].into())),
        }
    }
}

/// Gives the state the table's present columns.
fn adopt_columns(manifest: &mut Manifest, table: &Table) -> Result<Covering> {
    let columns = NumberedColumns {
        fields: table.metadata.fields().to_vec(),
        last_id: table.metadata.last_column_id,
    };
    let (known, layout) = (manifest.table_schema(&table.name)?, &mut manifest.layout);
    let lost = |column: &str| {
        LakeError::Refused(format!("it has lost the column {column:?}, which its layout needs"))
    };
    let id_at =
        |path: &[&str]| columns.at(path).map(|field| field.id).ok_or_else(|| lost(&path.join(".")));
    let [xmin, ymin, xmax, ymax] = SIDES.map(|side| id_at(&[&layout.keys.bbox, side]));
    let covering = Covering {
        sides: [xmin?, ymin?, xmax?, ymax?],
        geometry: id_at(&[&known.geometries[0].name])?,
    };
    let schema = columns.to_schema(known, &layout.keys.bbox)?;
    for name in layout.levels().filter_map(|level| level.column) {
        crate::column::Column::find(schema.declared.fields(), name).map_err(|_| lost(name))?;
    }
    layout.iceberg = Some(columns);
    manifest.schema = Some(StoredSchema::new(&schema, layout));
    Ok(covering)
}

impl Opened {
    pub(crate) fn at(lake: &Location) -> Result<Option<Self>> {
        Table::open(lake)?.map(Self::of).transpose()
    }

    pub(super) fn of(table: Table) -> Result<Self> {
        let stored = table.metadata.properties.get(STATE).cloned();
        let parse = |text: &String| Manifest::parse(text.clone().into_bytes(), &table.name);
        let (mut manifest, mut state) =
            (stored.as_ref().map(parse).transpose()?, stored.unwrap_or_default());
        let (mut view, mut fault, mut is_undone) = (Cow::Borrowed(&table), None, false);
        let mut doubt = None;
        match manifest.as_ref().map(|latest| rollback::find(&table, latest)).transpose()? {
            Some(Found::Other(earlier, schema_id)) => {
                (manifest, state, is_undone) = (Some(parse(&earlier)?), earlier, true);
                view.to_mut().metadata.current_schema_id =
                    schema_id.unwrap_or(table.metadata.current_schema_id);
            }
            Some(Found::Doubt(what)) => doubt = Some(what),
            Some(Found::Lost(reason)) => fault = Some(reason),
            Some(Found::Latest) | None => {}
        }
        let covering =
            match manifest.as_mut().map(|manifest| adopt_columns(manifest, &view)).transpose() {
                Err(LakeError::Refused(reason)) => {
                    (manifest, fault) = (None, Some(format!("{reason}. {STILL_AN_INPUT}")));
                    None
                }
                other => other?,
            };
        let (mut listed, mut paths) = (Vec::new(), HashMap::new());
        let partition_of = manifest.as_ref().map(Manifest::partition_finder);
        let live = table.files(&mut |live, record| {
            let rows = record["record_count"].integer().unwrap_or(0).cast_unsigned();
            let merges = live
                .path
                .rsplit_once(MERGES)
                .and_then(|(_, end)| end.strip_suffix(".parquet")?.parse().ok());
            let loose = live.path.rsplit('/').next().is_some_and(|name| name.contains(LOOSE));
            let mut file = DataFile {
                path: live.path.clone(),
                rows,
                bytes: live.bytes,
                bbox: None,
                loose,
                merges: merges.unwrap_or(0),
            };
            // One of an earlier layout that another engine has brought back is as any of that engine's.
            let is_placed = partition_of.iter().all(|find| find(&file).is_some());
            if !(file.is_foreign() || (is_placed && stays_inside(&file.path))) {
                file.path = format!("{OTHERS}{}", file.path.replace(['/', '='], "_"));
            }
            file.bbox = covering.as_ref().and_then(|own| own.bounds(record, !file.is_foreign()));
            paths.insert(live.path.clone(), file.path.clone());
            listed.push(file);
        })?;
        drop(partition_of);
        if let Some(state) = &mut manifest {
            let unrecorded = take_unrecorded(state, &live);
            let doubt = doubt
                .or(unrecorded
                    .map(|file| format!("it has {}, of a commit that was undone", file.url)));
            match rollback::is_trusted(&table.metadata) {
                true => is_undone = true,
                false => fault = fault.or(doubt.as_deref().map(rollback::advice_on_doubt)),
            }
        }
        let files = HashMap::<_, _>::from_iter(
            live.into_iter().map(|file| (paths[&file.path].clone(), file)),
        );
        let folder = view.folder(files.iter().map(|(path, file)| (&**path, file)))?;
        if let Some(manifest) = &mut manifest {
            manifest.files = listed.into();
        }
        let has_other_columns = view.metadata.current_schema_id != table.metadata.current_schema_id;
        Ok(Self { table, folder, manifest, fault, has_other_columns, state, is_undone, files })
    }

    /// Refuses a table that has no manifest.
    pub(crate) fn require_manifest(&self) -> Result<()> {
        let otherwise = || {
            format!(
                "another engine created this Iceberg table, so it has no layout. {STILL_AN_INPUT}"
            )
        };
        self.refuse(self.manifest.is_none().then(|| self.fault.clone().unwrap_or_else(otherwise)))
    }

    /// Refuses a table that is not geoshard's to change.
    pub(crate) fn require_writable(&self) -> Result<()> {
        self.refuse(self.table.why_read_only().or(self.fault.clone()))?;
        self.require_manifest()
    }

    fn refuse(&self, reason: Option<String>) -> Result<()> {
        reason.map_or(Ok(()), |reason| {
            Err(LakeError::Refused(format!("{}: {reason}", self.table.name)))
        })
    }

    /// The ids of its snapshots, also of geoshard's that have expired, each with whether it is the current one.
    pub(crate) fn snapshots(&self) -> Vec<(i64, bool)> {
        let metadata = &self.table.metadata;
        let ours = self
            .manifest
            .iter()
            .flat_map(|own| &own.commits)
            .map(|own| rollback::snapshot_id(&own.id));
        let ids = metadata.snapshots.iter().map(|own| own.snapshot_id).chain(ours);
        ids.map(|id| (id, Some(id) == metadata.current_snapshot_id)).collect()
    }

    /// A branch beside the main one. Unlike a tag, it is read under the current columns.
    pub(crate) fn branch(&self) -> Option<String> {
        let mut refs = self.table.metadata.refs.iter();
        refs.find(|(name, own)| *name != MAIN && own["type"] == "branch")
            .map(|(name, _)| name.clone())
    }
}
