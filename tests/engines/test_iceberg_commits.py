"""Iceberg's commits, through a catalog and in an object store."""

import json
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from conftest import geoshard, write
from iceberg_tables import ICEBERG, ids, refusal, saved
from pyiceberg.catalog import load_catalog
from pyiceberg.table import StaticTable


def test_every_command_commits_through_the_rest_catalog(catalog, sql, tmp_path):
    name, at = "geo.eu.places", f"--catalog={catalog}"
    batches = [saved(tmp_path, range(n, n + 10)) for n in range(0, 40, 10)]
    # They race to create it, and two have the same rows.
    with ThreadPoolExecutor(5) as pool:
        list(pool.map(lambda path: write(path, name, at, "--append", "--by=city"), [*batches, batches[0]]))
    assert ids(name, at) == list(range(40))
    write(saved(tmp_path, [5], note="new"), name, at, "--append", "--upsert-by=id")
    sql(f"DELETE FROM rest.{name} WHERE id = 6")
    geoshard("lake", "delete", name, at, "--where=id >= 30")
    geoshard("lake", "compact", name, at)
    write(f"iceberg+{catalog}/{name}", name, at, "--overwrite", "--by=lat")
    assert json.loads(geoshard("lake", "expire", name, at, "--older-than=0s", "--json").stdout)["snapshots"] > 6
    assert write(batches[1], name, at, "--append")["rows"] == 0
    geoshard("lake", "check", name, at)
    table = load_catalog("test", type="rest", uri=catalog).load_table(name)
    assert (len(table.snapshots()), table.spec().fields[0].name, table.scan().to_arrow().num_rows) == (1, "lat", 29)
    assert sql(f"SELECT id FROM rest.{name} WHERE note = 'new'") == [{"id": 5}]
    assert "catalog" in refusal("read", table.location().removeprefix("file://"))
    write(batches[0], "geo.native", at, "--iceberg-version=3")
    write(batches[1], "geo.native", at, "--append")
    assert sql("SELECT count(DISTINCT _row_id) n FROM rest.geo.native") == [{"n": 20}]


def test_a_login_is_sent_and_a_lost_answer_adds_nothing_twice(catalog, tmp_path):
    class Gateway(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if self.path == "/v1/oauth/tokens":
                status, answer = 200 if b"client_secret=s%2Fcret" in body else 401, b'{"access_token":"granted"}'
            elif self.headers["Authorization"] != "Bearer granted":
                status, answer = 401, b"{}"
            else:
                try:
                    reply = urlopen(Request(catalog + self.path, body or None, {"Content-Type": "application/json"}))
                except HTTPError as error:
                    reply = error
                with reply:
                    status, answer = 504 if b"add-snapshot" in body else reply.status, reply.read()
            self.send_response(status)
            self.end_headers()
            self.wfile.write(answer)

        do_GET = do_POST

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Gateway) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        at = f"--catalog=http://127.0.0.1:{server.server_port}"
        assert "GEOSHARD_CATALOG_TOKEN" in refusal("info", "geo.guarded", at, env={})
        assert "wrong" not in refusal("info", "geo.guarded", at, env={"GEOSHARD_CATALOG_CREDENTIAL": "me:wrong"})
        write(saved(tmp_path, [1]), "geo.guarded", at, env={"GEOSHARD_CATALOG_CREDENTIAL": "me:s/cret"})
        write(saved(tmp_path, [2]), "geo.guarded", at, "--append", env={"GEOSHARD_CATALOG_TOKEN": "granted"})
        server.shutdown()
    assert ids("geo.guarded", f"--catalog={catalog}") == [1, 2]


def test_a_reader_in_a_store_sees_only_committed_counts(store, tmp_path):
    (env, _), table = store, "s3://bucket/watched"
    login = {"access-key-id": "ACCESS_KEY_ID", "secret-access-key": "SECRET_ACCESS_KEY", "endpoint": "ENDPOINT"}
    settings = {f"s3.{name}": env[f"AWS_{own}"] for name, own in (login | {"region": "REGION"}).items()}
    write(saved(tmp_path, range(100)), table, ICEBERG, "--by=city", env=env)

    def change():
        for turn in range(1, 7):
            write(saved(tmp_path, range(100 * turn, 100 * turn + 100)), table, "--append", env=env)
            geoshard("lake", "delete", table, f"--where=id BETWEEN {100 * turn} AND {100 * turn + 9}", env=env)
            geoshard("lake", "compact", table, env=env)

    seen = set()
    with ThreadPoolExecutor(1) as pool:
        changing = pool.submit(change)
        while not changing.done():
            seen.add(StaticTable.from_metadata(table, settings).scan(selected_fields=["id"]).to_arrow().num_rows)
        changing.result()
    assert len(seen) > 2 and seen <= {100 + 90 * turn + more for turn in range(7) for more in (0, 100)}

    write(saved(tmp_path, range(9)), "s3://bucket/listed", env=env)
    assert "--table-format iceberg" in refusal("delete", "s3://bucket/listed", "--where=id = 1", env=env)
    geoshard("lake", "delete", "s3://bucket/listed", "--where=id = 1", "--no-readers", env=env)
