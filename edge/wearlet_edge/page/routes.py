"""The HTTP API. Each handler is given the page of the wearer whose token came with the request."""

import asyncio
import contextlib
import math
import time
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from typing import Annotated, Any, TypeVar

import msgspec
from aiohttp import web
from msgspec import Meta, Struct

from wearlet_edge.model.explain import Explainer, channel_importance
from wearlet_edge.model.pipeline import RECENT_S
from wearlet_edge.page.session import PageSession, event
from wearlet_edge.wearers.bouts import bouts, timeline
from wearlet_edge.wearers.calibration import Calibration
from wearlet_edge.wearers.guided import PendingTakes
from wearlet_edge.wearers.history import History, Kind
from wearlet_edge.wearers.personal import Personaliser
from wearlet_edge.wearers.transfer import export_wearer

MAX_VIEWERS = 64
HEARTBEAT_S = 1.0
STALLED_S = 10.0
USUAL_CORRECTION_S = 10.0
LINK_COUNTERS = ("packets", "malformed", "lost_samples", "samples", "connections")
DAY_S = 86_400

Handler = Callable[[web.Request, PageSession], Awaitable[web.StreamResponse]]
T = TypeVar("T")
Moment = Annotated[float, Meta(ge=-1e11, le=1e11)]
ROUTES: dict[tuple[str, str], Handler] = {}


class _Take(Struct, forbid_unknown_fields=True):
    label: str
    seconds: Annotated[float, Meta(gt=0, le=RECENT_S)] | None = None


class _Correction(Struct, forbid_unknown_fields=True):
    label: str | None
    seconds: Annotated[float, Meta(gt=0, le=RECENT_S)] | None = None


class _Choice(Struct, forbid_unknown_fields=True):
    label: str | None = None
    insist: bool = False


class _Query(Struct):
    time: Moment | None = None
    since: Moment | None = None
    until: Moment = 1e11
    kind: Kind = "decisions"


def _route(method: str, path: str) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        ROUTES[method, path] = handler
        return handler

    return register


async def _body(request: web.Request, kind: type[T]) -> T:
    return msgspec.json.decode(await request.read() or b"{}", type=kind)


def _query(request: web.Request) -> _Query:
    return msgspec.convert(dict(request.query), _Query, strict=False)


def _verdict(result: Calibration) -> web.Response:
    return web.json_response(asdict(result) | {"text": str(result)})


@_route("GET", "/api/wearer")
async def _wearer(request: web.Request, page: PageSession) -> web.Response:
    return web.json_response(await page.describe())


@_route("GET", "/api/state")
async def _state(request: web.Request, page: PageSession) -> web.Response:
    return web.json_response(page.state())


@_route("GET", "/api/events")
async def _events(request: web.Request, page: PageSession) -> web.StreamResponse:
    if len(page.viewers) >= MAX_VIEWERS:
        raise web.HTTPTooManyRequests(text=f"at most {MAX_VIEWERS} pages can be open")
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    with page.viewer() as viewer:
        await response.prepare(request)
        try:
            while True:
                text = b"".join(viewer.events) or event("state", page.state())
                viewer.events.clear()
                viewer.wake.clear()
                async with asyncio.timeout(STALLED_S):
                    await response.write(text)
                if page.wearer.forgotten:
                    break
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(HEARTBEAT_S):
                        await viewer.wake.wait()
        except (TimeoutError, ConnectionError):
            if request.transport:
                request.transport.abort()
    return response


@_route("POST", "/api/takes")
async def _start_take(request: web.Request, page: PageSession) -> web.Response:
    take = await _body(request, _Take)
    page.start_take(take.label, take.seconds)
    return web.json_response(page.state())


@_route("DELETE", "/api/takes")
async def _drop_takes(request: web.Request, page: PageSession) -> web.Response:
    await page.drop_takes((await _body(request, _Choice)).label)
    return web.json_response(page.state())


@_route("POST", "/api/calibrate")
async def _calibrate(request: web.Request, page: PageSession) -> web.Response:
    insist = (await _body(request, _Choice)).insist
    return _verdict(await page.change(lambda own: PendingTakes(own).conclude(insist=insist)))


@_route("POST", "/api/correct")
async def _correct(request: web.Request, page: PageSession) -> web.Response:
    correction = await _body(request, _Correction)
    return _verdict(await page.correct(correction.label, correction.seconds or USUAL_CORRECTION_S))


@_route("POST", "/api/undo")
async def _undo(request: web.Request, page: PageSession) -> web.Response:
    undone = await page.change(lambda own: own.store.undo(own.wearer, own.runtime.recipe.name))
    return web.json_response(undone._asdict())


@_route("GET", "/api/explain")
async def _explain(request: web.Request, page: PageSession) -> web.Response:
    time_s = _query(request).time
    recent, model = page.wearer.pipeline.recent(), page.wearer.model

    def explained(personaliser: Personaliser) -> dict[str, object]:
        parts, examples = [model.runtime.embed(recent)], personaliser.examples()
        return Explainer(model.runtime, model.heads[0].head, parts, examples).at(time_s).as_dict()

    return web.json_response(await page.work(explained))


@_route("GET", "/api/importance")
async def _importance(request: web.Request, page: PageSession) -> web.Response:
    recent, model = page.wearer.pipeline.recent(), page.wearer.model

    def importance(personaliser: Personaliser) -> dict[str, dict[str, float]]:
        parts = [model.runtime.embed(recent), *personaliser.examples()]
        return channel_importance(model.runtime, model.heads[0].head, parts)

    return web.json_response(await page.work(importance))


@_route("GET", "/api/history")
async def _history(request: web.Request, page: PageSession) -> web.Response:
    query = _query(request)
    since_s = time.time() - DAY_S if query.since is None else query.since
    unstored = page.wearer.journal.unstored_decisions()

    def summary(personaliser: Personaliser) -> dict[str, Any]:
        history = History(personaliser.store, personaliser.wearer, since_s, query.until)
        return timeline(list(bouts(history.decisions(unstored))))

    return web.json_response(await page.work(summary))


@_route("GET", "/api/history.csv")
async def _history_csv(request: web.Request, page: PageSession) -> web.StreamResponse:
    query = _query(request)
    since_s = -math.inf if query.since is None else query.since
    history = await page.work(lambda own: History(own.store, own.wearer, since_s, query.until))
    pieces = history.csv(query.kind)
    disposition = f'attachment; filename="{query.kind}.csv"'
    response = web.StreamResponse(
        headers={"Content-Type": "text/csv; charset=utf-8", "Content-Disposition": disposition}
    )
    while text := await page.work(lambda _: next(pieces, "")):
        await response.prepare(request)
        await response.write(text.encode())
    return response


@_route("GET", "/api/export")
async def _export(request: web.Request, page: PageSession) -> web.Response:
    archive = await page.work(lambda own: export_wearer(own.store, own.wearer))
    headers = {"Content-Disposition": 'attachment; filename="wearer.zip"'}
    return web.Response(body=archive, content_type="application/zip", headers=headers)


@_route("POST", "/api/forget")
async def _forget(request: web.Request, page: PageSession) -> web.Response:
    await page.work(lambda own: own.store.forget(own.wearer))
    page.wearer.forget()
    return web.json_response({"forgotten": True})


@_route("GET", "/metrics")
async def _metrics(request: web.Request, page: PageSession) -> web.Response:
    links = page.wearer.status().links
    lines = [
        "# TYPE wearlet_decisions_total counter",
        f"wearlet_decisions_total {page.wearer.decided}",
    ]

    def add_metric(name: str, kind: str, by_link: list[int | None]) -> None:
        lines.append(f"# TYPE wearlet_link_{name} {kind}")
        for number, value in enumerate(by_link):
            if value is not None:
                lines.append(f'wearlet_link_{name}{{link="{number}"}} {value}')

    for counter in LINK_COUNTERS:
        add_metric(f"{counter}_total", "counter", [getattr(link.counts, counter) for link in links])
    add_metric("streaming", "gauge", [int(link.state == "streaming") for link in links])
    add_metric("battery_percent", "gauge", [link.counts.battery_percent for link in links])
    return web.Response(
        text="\n".join(lines) + "\n", headers={"Content-Type": "text/plain; version=0.0.4"}
    )
