"""What may reach Gradio.

Left alone, it downloads any URL that a client describes as a file, in any input, and relays others through
its `file=` route. It also has routes for features that this page does not use.
"""

import json
from contextlib import suppress
from typing import Any

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from zoo_demo import limits
from zoo_demo.files import UPLOADS_ONLY, Files

_API = "/gradio_api/"
_ROUTES = """api app_id call cancel heartbeat info login_check openapi.json queue reset run startup-events
    token upload upload_progress user""".split()
_REQUEST_BYTES = 2**20


class Guard:
    """ASGI middleware."""

    def __init__(self, app: ASGIApp, files: Files) -> None:
        self._app, self._files = app, files

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None
        if scope["type"] == "http":
            route = scope["path"].partition(_API)[2]
            refusal = self._check_route(route) or _check_size(route, Headers(scope=scope))
            if not refusal and scope["method"] == "POST" and route != "upload":
                body = await _read_up_to_the_limit(Request(scope, receive))
                refusal, receive = self._check_body(route, body), _replaying(body, receive)
        await (refusal or self._app)(scope, receive, send)

    def _check_route(self, route: str) -> Response | None:
        if route.startswith("file="):
            allowed = self._files.holds(route.removeprefix("file="))
        else:
            allowed = not route or route.partition("/")[0] in _ROUTES
        return None if allowed else PlainTextResponse("This demo does not serve that.", 403)

    def _check_body(self, route: str, body: bytes) -> Response | None:
        if len(body) > _REQUEST_BYTES:
            return PlainTextResponse("The request is over the limit of 1 MB. Upload the image first.", 413)
        if not route:  # The password's form.
            return None
        paths = []

        def collect(item: dict[str, Any]) -> None:
            if "path" in item:
                paths.append(item["path"])

        try:
            json.loads(body or b"{}", object_hook=collect)
        except (ValueError, RecursionError):
            return PlainTextResponse("The request is not JSON.", 400)
        if all(map(self._files.holds, paths)):
            return None
        # Gradio's clients show the message of a refusal in this form.
        verdict = {"__type__": "validate", "is_valid": False, "parameter_name": "image"}
        return JSONResponse({"detail": [verdict | {"message": UPLOADS_ONLY}]}, 422)


def _check_size(route: str, headers: Headers) -> Response | None:
    """Gradio also counts each file's bytes as they arrive, but lets one request hold a thousand files."""
    if route == "upload" and int(headers.get("content-length", 0)) > limits.UPLOAD_BYTES + _REQUEST_BYTES:
        return PlainTextResponse(f"The upload is over the limit of {limits.UPLOAD_MB} MB.", 413)
    return None


async def _read_up_to_the_limit(request: Request) -> bytes:
    body = bytearray()
    with suppress(ClientDisconnect):
        async for block in request.stream():
            body += block
            if len(body) > _REQUEST_BYTES:
                break
    return bytes(body)


def _replaying(body: bytes, receive: Receive) -> Receive:
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay
