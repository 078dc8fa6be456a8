//! A table in a REST catalog.

use std::sync::OnceLock;
use std::{fmt, io};

use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{MAIN, Metadata, Outcome, Result};
use crate::notes::excerpt;
use crate::{ClientCredentials, ReadError, Request};

/// The catalog, the table's name there, and the right to ask for it.
pub(crate) struct CatalogEntry {
    url: String,
    /// With its `?`, if there is one.
    query: String,
    namespace: Vec<String>,
    table: String,
    token: Option<String>,
    oauth: Option<ClientCredentials>,
    routes: OnceLock<Routes>,
}

/// The URLs that follow from a catalog's configuration.
struct Routes {
    namespaces: String,
    /// Of the table's namespace.
    tables: String,
}

fn variable(name: &str) -> Option<String> {
    // A secret from a file ends with its line break.
    let value = std::env::var(format!("GEOSHARD_CATALOG_{name}")).ok()?;
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}

impl CatalogEntry {
    pub(crate) const SCHEME: &str = "iceberg+";

    /// From `URL/NAMESPACE.TABLE`, which may end with `?warehouse=NAME`.
    pub(crate) fn parse(address: &str) -> std::result::Result<Self, &'static str> {
        let (address, query) = address.split_at(address.find('?').unwrap_or(address.len()));
        let rest = address.strip_prefix("https://").or(address.strip_prefix("http://"));
        let (host, _) = rest
            .and_then(|rest| rest.split_once('/'))
            .ok_or("a catalog has an https:// or http:// URL")?;
        if host.contains('@')
            || query.contains('&')
            || !(query.is_empty() || query.starts_with("?warehouse="))
        {
            return Err(
                "a catalog's URL may end with ?warehouse=NAME, and credentials go in the environment",
            );
        }
        let (url, name) = address.rsplit_once('/').unwrap_or_default();
        let decoded = |part| percent_decode_str(part).decode_utf8_lossy().into_owned();
        let mut namespace = Vec::from_iter(name.split('.').map(decoded));
        let is_plain = |part: &String| {
            !part.is_empty() && !part.contains(['/', '\\']) && !part.starts_with('.')
        };
        if namespace.len() < 2 || !namespace.iter().all(is_plain) {
            return Err("a table in a catalog is named NAMESPACE.TABLE");
        }
        let url = url.trim_end_matches('/').trim_end_matches("/v1").to_owned();
        let oauth = variable("CREDENTIAL").map(|login| {
            let (id, secret) = login.split_once(':').unwrap_or(("", &login));
            let endpoint = variable("TOKEN_ENDPOINT").unwrap_or(format!("{url}/v1/oauth/tokens"));
            ClientCredentials::in_form(
                &endpoint,
                id,
                secret,
                &variable("SCOPE").unwrap_or("catalog".into()),
            )
        });
        let (table, token) = (namespace.pop().unwrap_or_default(), variable("TOKEN"));
        Ok(Self {
            url,
            query: query.to_owned(),
            namespace,
            table,
            token,
            oauth,
            routes: OnceLock::new(),
        })
    }

    /// It tells the table from every other.
    pub(crate) fn address(&self) -> String {
        format!("{}{}/{self}{}", Self::SCHEME, self.url, self.query)
    }

    fn send(&self, url: &str, body: Option<&Value>) -> Result<(u16, Value)> {
        let failed = |cause: io::Error| match cause.kind() {
            io::ErrorKind::PermissionDenied | io::ErrorKind::InvalidInput => {
                ReadError::damaged(&self.url, cause)
            }
            _ => ReadError::io(format!("the catalog {}", self.url), cause),
        };
        let fetched =
            self.oauth.as_ref().filter(|_| self.token.is_none()).map(ClientCredentials::token);
        let token =
            fetched.transpose().map_err(failed)?.map(|(token, _)| token).or(self.token.clone());
        let post = |body: &Value| Request::post(url, "application/json", body.to_string().into());
        let request = body.map_or_else(|| Request::get(url), post);
        let request = token
            .iter()
            .fold(request, |own, token| own.header("Authorization", format!("Bearer {token}")));
        let (status, answer) = request.send().map_err(failed)?;
        Ok((status, serde_json::from_slice(&answer).unwrap_or_default()))
    }

    fn refusal(&self, (status, answer): (u16, Value)) -> ReadError {
        let said = answer["error"]["message"]
            .as_str()
            .map(|text| format!(": {}", String::from_iter(text.chars().take(300))));
        let reason =
            format!("its catalog answers with status {status}{}", said.unwrap_or_default());
        match status {
            429 | 500.. => ReadError::io(self, io::Error::other(reason)),
            401 => ReadError::damaged(
                self,
                format!("{reason}. Check GEOSHARD_CATALOG_TOKEN or GEOSHARD_CATALOG_CREDENTIAL"),
            ),
            _ => ReadError::damaged(self, reason),
        }
    }

    fn routes(&self) -> Result<&Routes> {
        if let Some(known) = self.routes.get() {
            return Ok(known);
        }
        let config = match self.send(&format!("{}/v1/config{}", self.url, self.query), None)? {
            (200, config) if config.is_object() => config,
            (200 | 404, _) if self.query.is_empty() => {
                return Err(ReadError::damaged(
                    &self.url,
                    "it is no Iceberg REST catalog, or it needs ?warehouse=NAME",
                ));
            }
            other => return Err(self.refusal(other)),
        };
        let setting =
            |name: &str| config["overrides"][name].as_str().or(config["defaults"][name].as_str());
        let prefix =
            setting("prefix").map(|own| format!("{}/", own.trim_matches('/'))).unwrap_or_default();
        let namespaces = format!("{}/v1/{prefix}namespaces", self.url);
        let levels = Vec::from_iter(self.namespace.iter().map(|level| Request::escaped(level)));
        let tables = format!(
            "{namespaces}/{}/tables",
            levels.join(setting("namespace-separator").unwrap_or("%1F"))
        );
        Ok(self.routes.get_or_init(|| Routes { namespaces, tables }))
    }

    fn own_url(&self) -> Result<String> {
        Ok(format!("{}/{}", self.routes()?.tables, Request::escaped(&self.table)))
    }

    fn metadata_in(&self, answer: (u16, Value)) -> Result<Metadata> {
        match answer {
            (200, answer) => Metadata::deserialize(&answer["metadata"]).map_err(|error| {
                ReadError::damaged(
                    self,
                    format!("its catalog's answer is damaged: {}", excerpt(&error.to_string())),
                )
            }),
            other => Err(self.refusal(other)),
        }
    }

    pub(super) fn load(&self) -> Result<Option<Metadata>> {
        match self.send(&self.own_url()?, None)? {
            (404, _) => Ok(None),
            answer => self.metadata_in(answer).map(Some),
        }
    }

    /// Asks where a new table would lie, and creates only its namespace.
    pub(super) fn stage(&self) -> Result<Metadata> {
        let fields = json!([{ "id": 1, "name": "geometry", "required": false, "type": "binary" }]);
        let body = json!({ "name": self.table, "stage-create": true, "schema": { "type": "struct", "fields": fields } });
        // One that exists is a conflict, and where this user may not create it, the next request says so.
        for depth in 1..=self.namespace.len() {
            self.send(
                &self.routes()?.namespaces,
                Some(&json!({ "namespace": self.namespace[..depth], "properties": {} })),
            )?;
        }
        match self.send(&self.routes()?.tables, Some(&body))? {
            // Another writer has created it meanwhile, so this one's commit will lose.
            answer @ (409, _) => self.load()?.ok_or_else(|| self.refusal(answer)),
            answer => self.metadata_in(answer),
        }
    }

    pub(super) fn commit(
        &self,
        base: &Metadata,
        next: &Metadata,
        is_done: &dyn Fn(&Metadata) -> bool,
    ) -> Result<Outcome> {
        let identifier = json!({ "namespace": self.namespace, "name": self.table });
        let body = json!({ "identifier": identifier, "requirements": requirements(base), "updates": updates(base, next) });
        match self.send(&self.own_url()?, Some(&body)) {
            Ok((200, _)) => Ok(Outcome::Committed),
            // Only the answer may have been lost, or a proxy may have sent the request twice.
            _ if self.load()?.is_some_and(|now| is_done(&now)) => Ok(Outcome::Committed),
            Ok((409, _)) => Ok(Outcome::Lost),
            other => Err(other.map_or_else(|error| error, |answer| self.refusal(answer))),
        }
    }
}

impl fmt::Display for CatalogEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.namespace.join("."), self.table)
    }
}

/// Every change of geoshard's state comes with a snapshot, so the branch stands for its properties too.
fn requirements(base: &Metadata) -> Vec<Value> {
    if base.schemas.is_empty() {
        return vec![json!({ "type": "assert-create" })];
    }
    let others = base.refs.iter().filter(|(name, _)| *name != MAIN);
    let refs = others.map(|(name, own)| (&**name, own["snapshot-id"].as_i64()));
    let refs = refs.chain([(MAIN, base.current().map(|snapshot| snapshot.snapshot_id))]);
    let refs = refs.map(
        |(name, id)| json!({ "type": "assert-ref-snapshot-id", "ref": name, "snapshot-id": id }),
    );
    Vec::from_iter(refs.chain([
        json!({ "type": "assert-table-uuid", "uuid": base.table_uuid }),
        json!({ "type": "assert-current-schema-id", "current-schema-id": base.current_schema_id }),
        json!({ "type": "assert-last-assigned-field-id", "last-assigned-field-id": base.last_column_id }),
        json!({ "type": "assert-default-spec-id", "default-spec-id": base.default_spec_id }),
        json!({ "type": "assert-last-assigned-partition-id", "last-assigned-partition-id": base.last_partition_id }),
    ]))
}

fn updates(base: &Metadata, next: &Metadata) -> Vec<Value> {
    let (is_new, mut all) = (base.schemas.is_empty(), Vec::new());
    let mut add = |action: &str, mut update: Value| {
        update["action"] = action.into();
        all.push(update);
    };
    if is_new {
        add("assign-uuid", json!({ "uuid": next.table_uuid }));
        add("upgrade-format-version", json!({ "format-version": next.format_version }));
        add("set-location", json!({ "location": next.location }));
    }
    // -1 stands for the one that was just added.
    let added = next.schemas.get(base.schemas.len());
    added.inspect(|schema| {
        add("add-schema", json!({ "schema": schema, "last-column-id": next.last_column_id }))
    });
    if added.is_some() || next.current_schema_id != base.current_schema_id {
        add(
            "set-current-schema",
            json!({ "schema-id": added.map_or(next.current_schema_id, |_| -1) }),
        );
    }
    for (at, spec) in next.partition_specs.iter().enumerate() {
        let is_added = at >= base.partition_specs.len();
        if is_added {
            add("add-spec", json!({ "spec": spec }));
        }
        if spec.spec_id == next.default_spec_id && (is_new || spec.spec_id != base.default_spec_id)
        {
            add("set-default-spec", json!({ "spec-id": if is_added { -1 } else { spec.spec_id } }));
        }
    }
    // geoshard only ever takes an order away.
    if next.rest.get(super::SORT_ORDER) != base.rest.get(super::SORT_ORDER) {
        add("add-sort-order", json!({ "sort-order": { "order-id": 0, "fields": [] } }));
        add("set-default-sort-order", json!({ "sort-order-id": if is_new { -1 } else { 0 } }));
    }
    let changed =
        next.properties.iter().filter(|(name, own)| base.properties.get(*name) != Some(own));
    let changed = serde_json::Map::from_iter(changed.map(|(name, own)| (name.clone(), json!(own))));
    if !changed.is_empty() {
        add("set-properties", json!({ "updates": changed }));
    }
    if let Some(snapshot) = next.current().filter(|own| base.snapshot(own.snapshot_id).is_none()) {
        add("add-snapshot", json!({ "snapshot": snapshot }));
        let mut branch = next.refs[MAIN].clone();
        branch["ref-name"] = MAIN.into();
        add("set-snapshot-ref", branch);
    }
    let kept =
        std::collections::HashSet::<_>::from_iter(next.snapshots.iter().map(|own| own.snapshot_id));
    // Catalogs on Iceberg before 1.9 take only one id in an update.
    for id in base.snapshots.iter().map(|own| own.snapshot_id).filter(|id| !kept.contains(id)) {
        add("remove-snapshots", json!({ "snapshot-ids": [id] }));
    }
    all
}
