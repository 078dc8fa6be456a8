"""A proxy on loopback for the tests' object store, which lets a test act between two requests."""

import http.client
import http.server
import threading


class Proxy(http.server.ThreadingHTTPServer):
    ignores_conditions = False

    def __init__(self, env):
        super().__init__(("127.0.0.1", 0), Handler)
        self.store = env["AWS_ENDPOINT"].removeprefix("http://")
        self.env = env | {"AWS_ENDPOINT": f"http://127.0.0.1:{self.server_port}"}
        # It is given each request's method and path, and says whether to drop it.
        self.before = lambda method, path: False

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A client that was killed leaves its connections broken."""


class Handler(http.server.BaseHTTPRequestHandler):
    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.server.before(self.command, self.path):
            return
        store = http.client.HTTPConnection(self.server.store)
        store.request(self.command, self.path, body, dict(self.headers))
        answer = store.getresponse()
        status, headers, content = answer.status, dict(answer.getheaders()), answer.read()
        store.close()
        if status == 412 and self.server.ignores_conditions:
            status, headers, content = 200, {"ETag": '"0"', "Content-Length": "0"}, b""
        self.send_response_only(status)
        for name, value in headers.items():
            if name.lower() not in ("transfer-encoding", "connection"):
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward
