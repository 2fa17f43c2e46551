"""Serving a folder of drafts to a browser on this machine."""

from __future__ import annotations

import base64
import io
import secrets
import socket
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from functools import cache, lru_cache
from importlib.resources import files
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from PIL import Image

from sigvox.core.errors import SigvoxError, require
from sigvox.core.files import PathLike
from sigvox.seg.labels import Label, Labels
from sigvox.seg.sam import DEFAULT, Sam

HOST = "127.0.0.1"
_MOST_BYTES, _MOST_CLICKS = 2**24, 32
_POLICY = (
    "default-src 'none'; script-src 'nonce-{0}'; style-src 'nonce-{0}'; img-src data:; connect-src 'self'; "
    "frame-ancestors 'none'"
)


class Review:
    """What the page can ask for. One request is served at a time."""

    def __init__(self, labels: Labels, load_model: Callable[[], Sam], reviewer: str | None) -> None:
        self.labels, self.reviewer, self._lock, self._sam = labels, reviewer, Lock(), cache(load_model)
        self._view = lru_cache(maxsize=2)(self._look)

    def __call__(self, request: dict[str, Any]) -> dict[str, Any]:
        with self._lock:
            labels, action, name = self.labels, request["action"], request.get("name")
            if action == "list":
                return {"labels": [{"name": label.name, "status": label.status} for label in labels.current().values()]}
            if action == "undo":
                return self._shown(labels.undo())
            if action == "show":
                return self._shown(labels[str(name)])
            value, name = request.get("value"), labels[str(name)].name
            if action == "brush":
                shape, bits = labels.picture(name).shape, np.frombuffer(base64.b64decode(str(value)), np.uint8)
                value = np.unpackbits(bits)[: shape[0] * shape[1]].reshape(shape)
            elif action == "prompt":
                clicks = np.array(value, float).reshape(-1, 3)
                if not 0 < len(clicks) <= _MOST_CLICKS or not np.isfinite(clicks).all():
                    raise SigvoxError(f"a prompt is 1 to {_MOST_CLICKS} clicks")
                value = self._view(name).at_clicks([(x, z, int(inside > 0)) for x, z, inside in clicks.tolist()])
            return self._shown(labels.decide(name, action, value, reviewer=self.reviewer))

    def _look(self, name: str) -> Any:
        from sigvox.seg.recipes import View

        return View(self._sam(), self.labels.picture(name))

    def _shown(self, label: Label) -> dict[str, Any]:
        buffer, mask = io.BytesIO(), self.labels.mask(label.name)
        Image.fromarray(self.labels.picture(label.name)).save(buffer, "png", compress_level=1)
        encoded = (base64.b64encode(data).decode() for data in (buffer.getvalue(), np.packbits(mask).tobytes()))
        return asdict(label) | dict(zip(("picture", "mask"), encoded, strict=True))


def application(answers: Review, port: int) -> Any:
    """Another site cannot call this: by its own name it fails on Host, and by ours on Origin or on the content type."""
    from starlette.applications import Starlette
    from starlette.concurrency import run_in_threadpool
    from starlette.responses import HTMLResponse, JSONResponse
    from starlette.routing import Route

    hosts = {f"{name}:{port}" for name in (HOST, "localhost")}

    def refusal(message: str, status: int) -> Any:
        return JSONResponse({"error": message}, status)

    def guarded(endpoint: Callable[[Any], Awaitable[Any]]) -> Callable[[Any], Awaitable[Any]]:
        async def answer(request: Any) -> Any:
            host, site = request.headers.get("host"), request.headers.get("sec-fetch-site", "none")
            origin = request.headers.get("origin", f"http://{host}")
            if host not in hosts or origin != f"http://{host}" or site not in ("none", "same-origin"):
                return refusal("this page serves only itself: type its address into the browser", 403)
            response = await endpoint(request)
            response.headers.update({"cache-control": "no-store", "x-content-type-options": "nosniff"})
            return response

        return answer

    async def page(_: Any) -> Any:
        nonce, text = secrets.token_hex(16), files(__package__).joinpath("page.html").read_text("utf-8")
        return HTMLResponse(text.replace("NONCE", nonce), headers={"content-security-policy": _POLICY.format(nonce)})

    async def call(request: Any) -> Any:
        length = request.headers.get("content-length", "")
        if request.headers.get("content-type") != "application/json" or not 0 < int(length or 0) <= _MOST_BYTES:
            return refusal("a request is JSON, of at most 16 MiB", 400)
        try:
            return JSONResponse(await run_in_threadpool(answers, await request.json()))
        except (SigvoxError, OSError) as error:
            return refusal(str(error), 409)
        except (ValueError, KeyError, TypeError, AttributeError):
            return refusal("the request is malformed", 400)

    return Starlette(routes=[Route("/", guarded(page)), Route("/api", guarded(call), methods=["POST"])])


def review(
    folder: PathLike,
    *,
    port: int = 0,
    reviewer: str | None = None,
    model: Sam | str | Path = DEFAULT,
    device: str = "cpu",
    threads: int | None = None,
    ready: Callable[[str], Any] = print,
) -> None:
    """Serve the review page on loopback until interrupted. `ready` gets its address.

    reviewer: who or what decides, for the labels' record. model: for clicks; it is loaded at the first.
    """
    uvicorn = require("uvicorn", extra="seg", purpose="the review page")
    answers = Review(
        Labels(folder),
        lambda: model if isinstance(model, Sam) else Sam.load(model, device=device, threads=threads),
        reviewer,
    )
    try:
        listener = socket.create_server((HOST, port))
    except (OSError, OverflowError) as error:
        raise SigvoxError(f"port {port} cannot be used: choose another, or leave it out") from error
    with listener:
        port = listener.getsockname()[1]
        server = uvicorn.Server(uvicorn.Config(application(answers, port), log_level="warning", proxy_headers=False))
        ready(f"http://{HOST}:{port}/")
        server.run([listener])
