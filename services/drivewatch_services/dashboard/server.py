"""The dashboard's web server. It answers GET alone, and only to its own page under a loopback name."""

import json
import re
import sys
import threading
import traceback
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from socketserver import TCPServer
from typing import Any

from drivewatch.errors import UserError
from drivewatch.settings import DashboardSettings

STATIC = Path(__file__).with_name("static")
FILES = {
    "/": ("index.html", "text/html"),
    "/app.js": ("app.js", "text/javascript"),
    "/style.css": ("style.css", "text/css"),
}
LOOPBACK = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:\d+)?", re.IGNORECASE)
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class PageServer(ThreadingHTTPServer):
    def __init__(
        self, settings: DashboardSettings, state: Callable[[], dict[str, Any]], thumbnail: Callable[[int], bytes]
    ) -> None:
        self.state, self.thumbnail = state, thumbnail
        self.problem = ""
        try:
            super().__init__((settings.host, settings.port), Handler)
        except OSError as error:
            raise UserError(
                f"cannot listen on {settings.host}:{settings.port}: {error.strerror}. Is another drivewatch running? "
                "A second one needs its own dashboard.port"
            ) from error
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def server_bind(self) -> None:
        """Without HTTPServer's reverse lookup of the host's name, which can take seconds."""
        TCPServer.server_bind(self)

    def handle_error(self, request: object, client_address: object) -> None:
        """Prints an error and reports it to health. A browser that goes away mid-answer is none."""
        if not isinstance(error := sys.exception(), ConnectionError | TimeoutError):
            self.problem = f"it could not answer its page: {error!r}"
            traceback.print_exc()

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    server: PageServer
    protocol_version = "HTTP/1.1"
    timeout = 10
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        # A foreign Host means a site that has pointed its own name at 127.0.0.1.
        host, path = self.headers.get("Host", ""), self.path.partition("?")[0]
        if not LOOPBACK.fullmatch(host) or self.headers.get("Origin") not in (None, f"http://{host}"):
            self.send_error(HTTPStatus.FORBIDDEN, explain="Open the dashboard as localhost or 127.0.0.1")
        elif path in FILES:
            self._send((STATIC / FILES[path][0]).read_bytes(), f"{FILES[path][1]}; charset=utf-8")
        elif path == "/state":
            self._send(json.dumps(self.server.state(), separators=(",", ":")).encode(), "application/json")
        elif (found := re.fullmatch(r"/alarms/(\d{1,9})\.jpg", path)) and (
            jpeg := self.server.thumbnail(int(found[1]))
        ):
            self._send(jpeg, "image/jpeg")
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def _send(self, body: bytes, kind: str) -> None:
        self.send_response(HTTPStatus.OK)
        for name, value in {**HEADERS, "Content-Type": kind, "Content-Length": str(len(body))}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """The terminal belongs to the run."""
