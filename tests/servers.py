"""Real servers on loopback: `counterleak serve`, and a proxy in front of it that misbehaves."""

import json
import os
import re
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import httpx
import skops.io

OWN = "train.csv --target outcome --model model.skops"


class Served(NamedTuple):
    url: str
    process: subprocess.Popen
    # What it printed until it was ready.
    said: str


def save_files(folder, model, train, holdout):
    train.to_csv(folder / "train.csv", index=False)
    holdout.to_csv(folder / "holdout.csv", index=False)
    skops.io.dump(model, folder / "model.skops")
    return folder


def instances(rows):
    return json.loads(rows.drop(columns="outcome").to_json(orient="records"))


def client(**options):
    return httpx.Client(trust_env=False, timeout=60, **options)


@contextmanager
def serving(folder, line, **environment):
    command = [sys.executable, "-m", "counterleak", "serve", *line.split(), "--port", "0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, cwd=folder, env=os.environ | environment, **pipes) as process:
        try:
            said = ""
            while not (found := re.search(r"https?://\S+/v1/models/model", said)):
                more = process.stdout.readline()
                assert more, said
                said += more
            yield Served(found[0], process, said)
        finally:
            process.kill()


@contextmanager
def proxy(url, meddle):
    """`meddle(request, forward)` returns a status, a body, and perhaps headers.

    A body that is an iterator of bytes is sent piece by piece.
    """
    root, seen = url.removesuffix("/v1/models/model"), []

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            size = int(self.headers.get("Content-Length", 0))
            self.content = json.loads(self.rfile.read(size) or "null")
            self.number = len(seen)
            seen.append(self)

            def forward(path=self.path, content=self.content):
                response = upstream.request(self.command, root + path, json=content)
                return response.status_code, response.json()

            status, body, *headers = meddle(self, forward)
            try:
                self.send_response(status)
                for header in headers:
                    self.send_header(*header)
                self.end_headers()
                for piece in body if hasattr(body, "__next__") else [json.dumps(body).encode()]:
                    self.wfile.write(piece)
            except ConnectionError:
                pass

        do_GET = do_POST = answer

        def log_message(self, *arguments):
            pass

    with client() as upstream, ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1/models/model", seen
        finally:
            server.shutdown()
