"""An OpenAI-compatible endpoint and a model hub, on loopback. Both serve the real model."""

import asyncio
import hashlib
import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.path, self.headers, json.loads(body or "null")))
        self.server.awake.wait()
        status, content, headers = self.server.faults.pop(0) if self.server.faults else self.server.answer(self, body)
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in {**headers, "Content-Length": len(content)}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else content)

    do_POST = do_HEAD = do_GET

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    """`faults` are answers to give before the real ones. Clear `awake` to make requests hang."""

    def __init__(self, model):
        super().__init__(("127.0.0.1", 0), Handler)
        self.model, self.url = model, f"http://127.0.0.1:{self.server_port}"
        self.requests, self.faults, self.awake = [], [], threading.Event()
        self.awake.set()
        threading.Thread(target=self.serve_forever, args=[0.01]).start()

    def __exit__(self, *_):
        self.awake.set()
        self.shutdown()
        self.server_close()


class Endpoint(Server):
    def __init__(self, model):
        from hanzo_recall.embedding.onnx import OnnxEmbedder

        self.embedder = OnnxEmbedder(str(model))
        loading = threading.Thread(target=asyncio.run, args=[self.embedder.start(None)])
        loading.start()
        loading.join()
        self.refused, self.shape = None, list
        super().__init__(model)

    def answer(self, request, body):
        texts = json.loads(body)["input"]
        if request.path.partition("?")[0] != "/v1/embeddings":
            return 404, b"404 page not found", {}
        if self.refused is not None and any(self.refused in text for text in texts):
            return 400, b'{"error": {"message": "bad input"}}', {}
        rows = asyncio.run(self.embedder.embed(texts, query=False))
        data = [{"index": at, "embedding": self.shape(row.tolist())} for at, row in enumerate(rows)]
        # The API gives an index, and promises no order.
        return 200, json.dumps({"object": "list", "data": data[::-1]}).encode(), {}


class Hub(Server):
    def answer(self, request, body):
        commit = self.model.name
        if "/resolve/" in request.path:
            content = (self.model / request.path.split("/", 5)[5]).read_bytes()
            return 200, content, {"ETag": hashlib.sha256(content).hexdigest(), "X-Repo-Commit": commit}
        if request.path.startswith("/api/models/Xenova/"):
            files = [{"rfilename": str(each.relative_to(self.model))} for each in self.model.rglob("*.*")]
            return 200, json.dumps({"id": "Xenova/all-MiniLM-L6-v2", "sha": commit, "siblings": files}).encode(), {}
        return 404, b"", {}
