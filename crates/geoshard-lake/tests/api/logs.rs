//! Query logs in every format, and the predicates that count in them.

use std::path::Path;

use geoshard_lake::{Advice, AdviseOptions, Kind, LakeError, Shares};
use serde_json::json;

use crate::Site;

pub(crate) fn advise(
    name: &str,
    text: impl AsRef<[u8]>,
    adjust: impl FnOnce(&mut AdviseOptions),
) -> Result<Advice, LakeError> {
    let (site, mut options) = (Site::new(), AdviseOptions::default());
    std::fs::write(site.path(name), text).unwrap();
    adjust(&mut options);
    geoshard_lake::advise(&[site.path(name)], &options, &())
}

fn listed(shares: Shares) -> [f64; 5] {
    [shares.area, shares.class, shares.spatial, shares.name, shares.date]
}

/// The first letter of each kind that a query counts for.
fn kinds(sql: &str, adjust: impl FnOnce(&mut AdviseOptions)) -> String {
    let log = advise("log.sql", sql, adjust).unwrap_or_else(|error| panic!("{error}")).log;
    assert_eq!((log.queries, log.unparsed), (1, 0), "{sql}");
    "acsnd"
        .chars()
        .zip(listed(log.shares))
        .filter(|(_, share)| *share == 1.0)
        .map(|(kind, _)| kind)
        .collect()
}

/// Each line is the kinds, a bar, and the SQL.
fn assert_kinds(cases: &str, prefix: &str, adjust: impl Fn(&mut AdviseOptions)) {
    for (wanted, sql) in cases.trim().lines().map(|line| line.split_once('|').unwrap()) {
        assert_eq!(kinds(&format!("{prefix}{sql}"), &adjust), wanted.trim(), "{sql}");
    }
}

#[test]
fn a_predicate_counts_only_where_it_could_prune() {
    let cases = "
        a    | country_code = 'DE' AND country = 'x' AND 'y' = f.ADMIN_1
        ac   | (country_code = 'DE' AND class = 'a') OR (country_code IN ('FR', 'IT') AND class = 'b')
        ac   | (country_code, class) IN (('DE', 'a'), ('FR', 'b'))
        a    | country_code = ANY($1) AND upper(class) = 'A' AND class <> 'b'
        a    | NOT (country_code <> 'DE') AND NOT class = 'a' AND NOT (load_date > '2024-01-01')
        cn   | subclass = ? AND name LIKE 'Ber%'
        d    | load_date BETWEEN :a AND :b AND name LIKE '%x' AND name ILIKE 'x%'
        d    | ingested_at > now() - INTERVAL '1 day' /* AND country = 'x' */ -- AND class = 'y'
        a    | \"country_code\" = (SELECT max(code) FROM codes) AND note = 'class = 1; name = 2'
        s    | ST_Intersects(ST_GeomFromWKB(geometry), ST_MakeEnvelope(1, 2, 3, 4))
        s    | ST_Contains(ST_GeomFromText('POLYGON((0 0, 1 0, 1 1, 0 0))'), f.geom) = true
        s    | public.ST_DWithin(geom::geography, ST_MakePoint($1, $2)::geography, 500)
        s    | ST_Distance(geometry, ST_Point(1, 2)) < 3
        s    | geom && ST_MakeEnvelope(1, 2, 3, 4, 4326)
        s    | bbox.xmin > 179 OR f.bbox.xmax < -179
        ad   | country::text IN ['DE', 'FR'] AND load_date >= DATEADD(day, -7, CURRENT_DATE())
        s    | bbox.xmin > getvariable('box').xmin
        s    | geom @ ST_MakeEnvelope(1, 2, 3, 4)
        s    | geom OPERATOR(public.&&) $1
             | tags && ARRAY['a'] AND period && tstzrange($1, $2) AND name ~ 'x'
        s    | (bbox).xmin > getvariable('x')
             | country_code = 'DE' OR class = 'a'
             | country_code = 'DE' OR country = 'DE'
             | country_code NOT IN ('DE') AND name IS NOT NULL AND class NOT LIKE 'a%'
             | NOT ST_Intersects(geometry, ST_Point(1, 2)) AND ST_Disjoint(geometry, ST_Point(1, 2))
             | ST_Distance(geometry, ST_Point(1, 2)) > 3 AND ST_Area(geometry) > 1
             | ST_Intersects(ST_Transform(geometry, 3857), ST_Point(1, 2))
             | country_code = country AND country_code IN (SELECT code FROM codes)
             | CASE WHEN class = 'a' THEN 1 ELSE 0 END = population";
    assert_kinds(cases, "SELECT name, class FROM features f WHERE ", |_| {});
}

#[test]
fn predicates_are_followed_to_their_table() {
    let cases = "
        ac | WITH a AS (SELECT country_code AS cc, * FROM features), b(k, c) AS (SELECT cc, class FROM a) SELECT 1 FROM b WHERE k = 'DE' AND c = 'x'
        s  | SELECT * FROM (SELECT bbox AS box FROM db.features) t WHERE t.box.xmin > 1
        a  | SELECT * FROM (SELECT country, count(*) AS class FROM features GROUP BY 1) WHERE country = 'x' AND class > 1
        a  | SELECT * FROM (SELECT code FROM other UNION ALL SELECT country FROM features) WHERE code = 'x'
        c  | SELECT 1 FROM other WHERE EXISTS (SELECT 1 FROM features f WHERE f.class = 'x' AND f.name = other.name) AND country = 'x'
        c  | SELECT 1 FROM features f JOIN other o ON f.country = o.country AND f.class = 'x' WHERE o.name = 'y'
        a  | SELECT 1 FROM other o LEFT JOIN features f ON f.country = 'x' WHERE f.name IS NULL
           | SELECT 1 FROM features f LEFT JOIN other o ON f.country = 'x'
           | SELECT 1 FROM features f, other o WHERE ST_Intersects(f.geometry, o.geometry)
           | SELECT * FROM (SELECT * FROM features LIMIT 5) WHERE country = 'x'
           | SELECT * FROM (SELECT *, rank() OVER () FROM features) WHERE country = 'x'
           | SELECT * FROM (SELECT 'DE' AS country, upper(name) AS name FROM features) WHERE country = 'x' AND name = 'y'
           | WITH unused AS (SELECT * FROM features WHERE class = 'x') SELECT count(*) FILTER (WHERE country = 'x') FROM features
        c  | WITH features AS (SELECT * FROM features WHERE class = 'x') SELECT * FROM features
        c  | WITH RECURSIVE r AS (SELECT id FROM features WHERE class = 'x' UNION SELECT id FROM r) SELECT * FROM r
        as | LOAD spatial; COPY (SELECT * FROM read_parquet('s3://b/features/country=DE/*') WHERE bbox.xmin > 1) TO 'o.gpkg' WITH (FORMAT GDAL, DRIVER 'GPKG');
        n  | CREATE OR REPLACE TABLE t WITH (format = 'PARQUET') AS FROM 'features.parquet' WHERE name = 'x'
        ac | WITH a AS (FROM features WHERE class = 'x') FROM a WHERE extract(year FROM d) = 1 UNION ALL FROM features SELECT * WHERE country = 'y'
        s  | WITH w AS (SELECT ST_MakeEnvelope(1, 2, 3, 4) g) SELECT * FROM features f, w WHERE ST_Intersects(f.geom, w.g)
        a  | DECLARE b, c STRING DEFAULT 'DE'; SELECT * FROM IDENTIFIER('d.features') WHERE country = c
        a  | COPY INTO @s FROM (SELECT * FROM features WHERE country = 'x') FILE_FORMAT = (TYPE = PARQUET)
        d  | UNLOAD (SELECT * FROM features WHERE load_date = DATE '2024-01-01') TO 's3://b/' WITH (format = 'JSON')
        ac | CREATE VIEW v AS SELECT * FROM features WHERE class = 'x'; EXPLAIN ANALYZE SELECT * FROM v WHERE country = 'y'
        an | SELECT * EXCEPT (tags) FROM `project.set.features` WHERE country = \"DE\" AND name = 'it\\'s' AND x = @p";
    assert_kinds(cases, "", |options| options.log.tables = vec!["features".into()]);
}

#[test]
fn columns_can_be_given_a_kind() {
    let own = [
        (Kind::Area, "ISO*"),
        (Kind::Name, "names.primary"),
        (Kind::Spatial, "lat"),
        (Kind::Date, "class"),
    ];
    let sql =
        "SELECT 1 FROM t WHERE iso2 = 'DE' AND t.names.primary = 'x' AND lat > 1 AND class = 2";
    assert_eq!(
        kinds(sql, |options| options.log.columns =
            own.map(|(kind, name)| (kind, name.into())).to_vec()),
        "asnd"
    );
}

#[test]
fn the_recommendation_follows_the_thresholds() {
    for (counts, wanted) in [
        ([5, 0, 2], ("area", true)),
        ([5, 9, 1], ("area", false)),
        ([4, 9, 5], ("cell", true)),
        ([4, 5, 4], ("class", false)),
        ([4, 4, 4], ("area", false)),
    ] {
        let query = |n: usize| {
            let terms = ["country = 'a'", "class = 'b'", "bbox.xmin > 1"].into_iter().zip(counts);
            let terms: String = terms
                .filter(|(_, count)| n < *count)
                .map(|(term, _)| format!(" AND {term}"))
                .collect();
            format!("SELECT * FROM t WHERE true{terms};")
        };
        let advised = advise("log.sql", (0..10).map(query).collect::<String>(), |_| {})
            .unwrap()
            .recommendation;
        assert_eq!((advised.partition_by, advised.cluster_by_cell), wanted);
        assert_eq!(advised.reason.contains("skew"), wanted.0 == "class");
    }
}

#[test]
fn logs_that_postgresql_wrote_agree() {
    for name in ["postgresql.log", "postgresql.csv", "postgresql.json", "pg_stat_statements.csv"] {
        let text = std::fs::read(
            Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/logs").join(name),
        )
        .unwrap();
        let log = advise("piped", text, |_| {}).unwrap().log;
        assert_eq!(
            (log.queries, log.unparsed, listed(log.shares)),
            (4, 0, [0.75, 0.25, 0.25, 0.0, 0.25]),
            "{name}"
        );
    }
}

#[test]
fn each_export_gives_the_same_shares() {
    let [a, b] = [
        "SELECT \"name\",\n  1 FROM t WHERE country = 'a;b';",
        "SELECT * FROM t WHERE class = 'x'",
    ];
    let cell = |sql: &str| format!("\"{}\"", sql.replace('"', "\"\""));
    let table = |header: &str, between: &str| {
        format!("{header}\n1{between}{}\n\n2{between}{}\n", cell(a), cell(b))
    };
    let lines =
        |record: &dyn Fn(&str) -> serde_json::Value| format!("{}\n{}\n", record(a), record(b));
    let exports = [
        format!("\u{feff}\\timing\n# note\n{a}\r\n{b}"),
        format!("{}\n{b}\n", a.trim_end_matches(';')),
        format!("\0\0-- rotated\r{}\r{b}", a.replace('\n', "\r")),
        table("QueryExecutionId,Query", ","),
        table("Exported today\n\nid;QUERY_TEXT", ";"),
        table("id|query", "|") + "(2 rows)\n",
        table("id\tstatement_text", "\t"),
        format!("type,message\nQueryLog,{}\nFileSystem,opened\nQueryLog,{}\n", cell(a), cell(b)),
        lines(&|sql| json!({"metadata": {"query": sql}, "failureInfo": {"message": "x"}})),
        lines(&|sql| json!({"job_id": 1, "query": sql})),
        lines(&|sql| json!({"configuration": {"query": {"query": sql}}})),
        serde_json::to_string_pretty(&json!([{"QUERY_TEXT": a}, {"QUERY_TEXT": b}])).unwrap(),
        json!({"QueryExecutions": [{"Query": a}, {"Query": b}]}).to_string(),
    ];
    for text in exports {
        let log = advise("export", &text, |_| {}).unwrap().log;
        assert_eq!(
            (log.queries, log.unparsed, listed(log.shares)),
            (2, 0, [0.5, 0.5, 0.0, 0.0, 0.0]),
            "{text}"
        );
    }
    let weighted = advise(
        "stats.csv",
        format!("calls,query\n\"3,000\",{}\n1000,{}\n", cell(a), cell(b)),
        |_| {},
    );
    assert_eq!(weighted.unwrap().log.shares.area, 0.75);
}

#[test]
fn what_cannot_be_parsed_is_listed_and_spoils_nothing_else() {
    let good = "SELECT * FROM t WHERE country = 'a'";
    let chain = format!("SELECT * FROM t WHERE a = 1{}", "+1".repeat(20_000));
    let nested = format!("SELECT * FROM t WHERE {}1{}", "(".repeat(4000), ")".repeat(4000));
    let doubling: String =
        (1..40).map(|n| format!(", t{n} AS (SELECT * FROM t{0} a, t{0} b)", n - 1)).collect();
    let doubling = format!("WITH t0 AS (SELECT * FROM t){doubling} SELECT * FROM t39");
    let huge = format!("SELECT '{}' FROM t", "é".repeat(1 << 20));
    for bad in [
        "SELEKT 1",
        "SELECT * FROM t WHERE name = 'cut sh",
        "/* open",
        "SELECT (",
        &chain,
        &nested,
        &doubling,
        &huge,
    ] {
        let log =
            advise("log.sql", format!("{good};\n{bad};\n{good};\n{good};\n"), |_| {}).unwrap().log;
        assert_eq!(
            (log.queries, log.unparsed, log.unparsed_statements[0].line),
            (3, 1, 2),
            "{:.60}",
            bad
        );
    }
    let long = format!("SELECT * FROM t WHERE class = 0{}", " OR class = 1".repeat(3000));
    assert_eq!(kinds(&long, |_| {}), "c");
    let record = json!({"query": good});
    let log = advise(
        "log.json",
        format!("{record}\n{{\"query\": \"SEL\n{{\"id\": 1}}\n{record}"),
        |_| {},
    )
    .unwrap()
    .log;
    assert_eq!((log.queries, log.unparsed), (2, 2));
    assert!(
        advise("log.csv", "id,text\n1,x\n", |_| {})
            .unwrap_err()
            .to_string()
            .contains("`query_field=`")
    );
    let other = advise("log.sql", good, |options| options.log.tables = vec!["u".into()]);
    assert!(other.unwrap_err().to_string().contains("tables are t"));
}

#[test]
fn damaged_logs_never_panic() {
    let mut rng = fastrand::Rng::with_seed(5);
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/logs");
    let mut accounted = 0;
    for entry in std::fs::read_dir(folder).unwrap() {
        let whole = std::fs::read(entry.unwrap().path()).unwrap();
        for _ in 0..100 {
            let mut text = whole[rng.usize(..20)..].to_vec();
            for _ in 0..12 {
                let at = rng.usize(..text.len());
                text[at] = rng.choice(*b"'\"();$,\n\t{}[]\xc3:/*-").unwrap();
            }
            accounted += advise("log", text, |_| {})
                .map_or(0, |advice| advice.log.queries + advice.log.unparsed);
        }
    }
    assert!(accounted > 400);
}

#[test]
fn a_query_counts_wherever_it_gives_a_value() {
    let cases = "
        a  | SET variable x = (SELECT max(id) FROM t WHERE country = 'a')
        c  | SET VARIABLE x = (FROM t WHERE class = 'a')
        ac | SET (x, y) = ((SELECT 1 FROM t WHERE country = 'a'), 1 + (WITH w AS (FROM t) SELECT 1 FROM w WHERE class = 'b'))
        n  | SET x = ARRAY(SELECT id FROM `p.d.t` WHERE name = \"a\")
        a  | DECLARE x INT64 DEFAULT (SELECT count(*) FROM t WHERE country = 'a')
        d  | CALL report((SELECT id FROM t WHERE load_date = '2024-01-01'))
        s  | ASSERT EXISTS(SELECT 1 FROM t WHERE bbox.xmin > 1) AS 'none'
        a  | SET x = (SELECT 1); SET y = '(select'; SET z = extract(year FROM now()); SELECT 1 FROM t WHERE country = 'a'";
    assert_kinds(cases, "", |_| {});
    let script = "DECLARE c DEFAULT (SELECT max(code) FROM t); SELECT 1 FROM t WHERE country = c";
    let record = json!({"query": script});
    let log = advise("log.json", format!("{record}\n{record}"), |_| {}).unwrap().log;
    assert_eq!((log.queries, log.shares.area), (4, 0.5));
}

#[test]
fn a_bigquery_script_counts_once_with_or_without_its_children() {
    let [a, b] = ["SELECT 1 FROM t WHERE country = 'a'", "SELECT 1 FROM t WHERE class = 'b'"];
    let script = format!("{a}; {b};");
    let jobs = [
        ("c1", Some("s"), "SELECT", a),
        ("s", None, "SCRIPT", &script),
        ("c2", Some("s"), "SELECT", b),
    ];
    type Form<'a> = &'a dyn Fn(&str, Option<&str>, &str, &str) -> serde_json::Value;
    let forms: [Form<'_>; 4] = [
        &|id, parent, kind, sql| json!({"job_id": id, "parent_job_id": parent, "statement_type": kind, "query": sql}),
        &|id, parent, _, sql| json!({"job_id": id, "parent_job_id": parent, "query": sql}),
        &|id, parent, kind, sql| {
            json!({
                "jobReference": {"jobId": id},
                "configuration": {"query": {"query": sql}},
                "statistics": {"parentJobId": parent, "query": {"statementType": kind}},
                "status": {"errorResult": {"message": "Not found"}, "errors": [{"message": "Not found"}]},
            })
        },
        &|id, parent, kind, sql| {
            let job = json!({
                "jobName": format!("projects/p/jobs/{id}"),
                "jobConfig": {"queryConfig": {"query": sql, "statementType": kind}},
                "jobStats": {"parentJobName": parent.map(|id| format!("projects/p/jobs/{id}"))},
            });
            json!({"protoPayload": {"status": {"message": "Not found"}, "metadata": {"jobChange": {"job": job}}}})
        },
    ];
    let assert_once = |text: String| {
        let log = advise("export", &text, |_| {}).unwrap().log;
        assert_eq!((log.queries, log.unparsed, log.shares.area), (2, 0, 0.5), "{text}");
    };
    for form in forms {
        let records = jobs.map(|(id, parent, kind, sql)| form(id, parent, kind, sql));
        assert_once(json!(records).to_string());
        assert_once(records[1].to_string());
    }
    assert_once(format!("statement_type,query\nSCRIPT,{script}\nSELECT,{a}\nSELECT,{b}\n"));
    let load = json!({"configuration": {"jobType": "LOAD"}, "errorResult": {"message": "Bad row"}});
    assert_once(json!({"jobs": [load, {"query": a}, {"query": b}]}).to_string());
    assert_once(json!([load, {"query": a}, {"query": b}]).to_string());
}

#[test]
fn every_column_that_could_prune_is_reported() {
    let sql = "
        SELECT 1 FROM t WHERE region = 'a' AND t.Categories.primary IN ('x', 'y') AND lower(brand) = 'b';
        SELECT 1 FROM t WHERE (region = 'b' AND height > 1) OR region = 'c';
        SELECT 1 FROM t WHERE country = 'c' AND (bbox.xmin > 179 OR bbox.xmax < -179) AND id <> 1;
        SELECT 1 FROM 'lake/region=d/*' WHERE ST_Intersects(geom, ST_Point(1, 2));";
    assert_eq!(
        json!(advise("log.sql", sql, |_| {}).unwrap().log.columns),
        json!([
            {"column": "region", "kind": null, "share": 0.75},
            {"column": "categories.primary", "kind": null, "share": 0.25},
            {"column": "country", "kind": "area", "share": 0.25},
            {"column": "bbox", "kind": "spatial", "share": 0.25},
            {"column": "geom", "kind": "spatial", "share": 0.25},
        ])
    );
}
