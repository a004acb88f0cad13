"""The dashboard's web server. It answers GET alone, and only to its own page under a loopback name."""

import re
import socket
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

from drivewatch.errors import UserError
from drivewatch.messages import Stream
from drivewatch.settings import DashboardSettings

STATIC = Path(__file__).with_name("static")
LOOPBACK = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:\d+)?", re.IGNORECASE)
HEADERS = [
    ("Content-Security-Policy", "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'"),
    ("Cross-Origin-Resource-Policy", "same-origin"),
    ("X-Content-Type-Options", "nosniff"),
    ("Cache-Control", "no-store"),
]


def _own_page_only(app: ASGIApp) -> ASGIApp:
    """Refuses a foreign Origin, and a foreign Host, which means a site that has pointed its name at 127.0.0.1."""

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        headers = Request(scope).headers
        host = headers.get("host", "")
        if LOOPBACK.fullmatch(host) and headers.get("origin") in (None, f"http://{host}"):
            await app(scope, receive, send)
        else:
            await PlainTextResponse("Open the dashboard as localhost or 127.0.0.1", 403)(scope, receive, send)

    return guarded


class PageServer:
    """Serves the page, its state and its entries from a thread. An error is logged, and kept in `problem`."""

    def __init__(
        self, settings: DashboardSettings, state: Callable[[Stream], dict[str, Any]], evidence: Callable[[int], str]
    ) -> None:
        self.problem = ""

        def serve_state(request: Request) -> Response:
            asked = request.query_params
            return JSONResponse(state(Stream(asked.get("vehicle", ""), asked.get("camera", ""))))

        def serve_evidence(request: Request) -> Response:
            text = evidence(request.path_params["number"])
            return Response(text, 200 if text else 404, media_type="application/json")

        routes = [
            Route("/state", serve_state),
            Route("/alarms/{number:int}", serve_evidence),
            Mount("/", StaticFiles(directory=STATIC, html=True)),
        ]
        app = Starlette(routes=routes, middleware=[Middleware(_own_page_only)], exception_handlers={500: self._failed})
        try:
            listener = socket.create_server((settings.host, settings.port))
        except OSError as error:
            raise UserError(
                f"cannot listen on {settings.host}:{settings.port}: {error.strerror}. Is another drivewatch running? "
                "A second one needs its own dashboard.port"
            ) from error
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self.server = uvicorn.Server(uvicorn.Config(app, headers=HEADERS, log_config=None, lifespan="off", ws="none"))
        self.thread = threading.Thread(target=self.server.run, args=([listener],), daemon=True)
        self.thread.start()

    def _failed(self, _: Request, error: Exception) -> Response:
        self.problem = f"it could not answer its page: {error!r}"
        return PlainTextResponse(self.problem, 500)

    def close(self) -> None:
        self.server.should_exit = self.server.force_exit = True
        self.thread.join(1)
