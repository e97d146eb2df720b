"""A loopback server, in a process of its own, that reads each request and gives the shortest valid reply."""

import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CONTENT = [{"type": "output_text", "text": "Seen.", "annotations": []}]
MESSAGE = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": CONTENT}


def reply_to(path: str, size: int) -> dict[str, object]:
    """The request's bytes come back as its usage or as the file's name, so that a client can show that it sent them."""
    if path == "/responses":
        usage = {"input_tokens": size, "output_tokens": 1}
        return {"id": "1", "status": "completed", "output": [MESSAGE], "usage": usage}
    if path.endswith(":generateContent"):
        return {"candidates": [{"content": {"parts": [{"text": "Seen."}]}, "finishReason": "STOP"}]}
    return {"file": {"name": f"files/{size}", "uri": f"files/{size}", "state": "ACTIVE"}}


class Sink(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        left = size = int(self.headers["content-length"])
        while left and (piece := self.rfile.read(min(left, 1 << 20))):
            left -= len(piece)
        reply = json.dumps(reply_to(self.path, size)).encode()
        self.send_response(200)
        self.send_header("x-goog-upload-url", f"http://{self.headers['host']}/session")
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, format: str, *args: object) -> None:
        pass


@contextmanager
def sink() -> Iterator[str]:
    with subprocess.Popen([sys.executable, __file__], stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Sink)
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
