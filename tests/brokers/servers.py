"""Loopback stand-ins for a schema registry and an OAuth server. Each follows its documented API."""

import base64
import json
import re
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import unquote


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        login = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic ")).decode()
        if self.server.is_down:
            status, answer = 503, {}
        elif login != self.server.login:
            status, answer = 401, {"error_code": 401, "error": "invalid_client"}
        else:
            status, answer = self.server.answer(self.path.partition("?")[0], body)
        text = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)

    do_GET = do_POST = answer

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    login, is_down = "user:s3cret", False

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Registry(Server):
    def __init__(self):
        super().__init__()
        self.schemas = []

    def register(self, subject, given):
        versions = [one for one in self.schemas if one["subject"] == subject]
        if same := [one for one in versions if one["schema"] == given["schema"]]:
            return same[0]
        names = {"subject": subject, "version": len(versions) + 1, "id": len(self.schemas) + 1}
        self.schemas.append({**given, **names, "guid": str(uuid.uuid4())})
        if self.schemas[-1].get("schemaType") == "AVRO":
            del self.schemas[-1]["schemaType"]
        return self.schemas[-1]

    def answer(self, path, body):
        found = []
        if body and (match := re.fullmatch("/subjects/([^/]+)(/versions)?", path)):
            found = [self.register(unquote(match[1]), json.loads(body))]
        elif match := re.fullmatch("/schemas/(id|guid)s/(.+)", path):
            found = [one for one in self.schemas if str(one[match[1]]) == match[2]]
        elif match := re.fullmatch(r"/subjects/([^/]+)/versions/(\d+)", path):
            wanted = (unquote(match[1]), int(match[2]))
            found = [one for one in self.schemas if (one["subject"], one["version"]) == wanted]
        return (200, found[0]) if found else (404, {"error_code": 40403, "message": "Schema not found"})


class Tokens(Server):
    """Its tokens are unsigned, which is what a broker takes by default."""

    seconds, given, subject = 6, 0, "test"

    def answer(self, path, body):
        assert (path, body) == ("/token", b"grant_type=client_credentials&scope=kafka")
        self.given += 1
        parts = [{"alg": "none"}, {"sub": self.subject, "iat": time.time() - 1, "exp": time.time() + self.seconds}]
        token = ".".join(base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") for part in parts)
        return 200, {"access_token": f"{token}.", "token_type": "Bearer", "expires_in": self.seconds}
