"""HTTP on loopback. Paths under `/_mock/` are the control interface, and all others are AWS."""

import json
import traceback
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from . import wire
from .control import Control
from .gateway import Gateway

CONTROL_PREFIX = "/_mock/"


class Server(ThreadingHTTPServer):
    request_queue_size = 1024


def serve(gateway: Gateway, port: int) -> None:
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if self.path.startswith(CONTROL_PREFIX):
                self._send(_control(gateway, self.path.removeprefix(CONTROL_PREFIX), body))
                return
            reply = gateway.answer(wire.decode(self.command, self.path, self.headers, body))
            if isinstance(reply, wire.Reply):
                self._send(reply)
                return
            self.close_connection = True
            if reply == "silence":
                # This returns when the client gives up.
                self.rfile.read()

        do_GET = do_POST

        def handle(self) -> None:
            # Tests kill their clients.
            with suppress(ConnectionError):
                super().handle()

        def log_request(self, *_: Any, **__: Any) -> None:
            """The gateway keeps a better log."""

        def _send(self, reply: wire.Reply) -> None:
            body = reply.body.encode()
            self.send_response(reply.status)
            for name, value in (reply.headers | {"Content-Length": str(len(body))}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    Server(("127.0.0.1", port), Handler).serve_forever()


def _control(gateway: Gateway, verb: str, body: bytes) -> wire.Reply:
    try:
        with gateway.lock:
            return wire.Reply(200, json.dumps(getattr(Control(gateway), verb)(**json.loads(body)), default=str))
    except Exception as error:
        traceback.print_exc()
        return wire.Reply(400, json.dumps(str(error)))
