"""The HTTP API. Each handler is given the page of the wearer whose token came with the request."""

import asyncio
import contextlib
import math
import time
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import asdict
from datetime import date, datetime, timedelta, tzinfo
from typing import Annotated, TypeVar
from zoneinfo import ZoneInfo

import msgspec
import numpy as np
from aiohttp import web
from msgspec import UNSET, Meta, Struct, UnsetType

from wearlet_edge.errors import WearletError
from wearlet_edge.model.explain import channel_importance
from wearlet_edge.model.moments import MomentPicker
from wearlet_edge.model.pipeline import RECENT_S
from wearlet_edge.page.mending import mend
from wearlet_edge.page.session import PageSession, event
from wearlet_edge.signal.samples import Samples
from wearlet_edge.sources.phone import PhoneSource
from wearlet_edge.wearers.calibration import Calibration
from wearlet_edge.wearers.erasing import forget
from wearlet_edge.wearers.guided import PendingTakes
from wearlet_edge.wearers.history import History, Kind
from wearlet_edge.wearers.personal import Personaliser
from wearlet_edge.wearers.timeline import day_totals, midnight_s, timeline
from wearlet_edge.wearers.transfer import export_wearer

MAX_VIEWERS = 64
HEARTBEAT_S = 1.0
STALLED_S = 10.0
LINK_COUNTERS = ("packets", "malformed", "lost_samples", "samples", "connections")
DAY_S = 86_400
MAX_LISTED_BOUTS = 200
DOWNLOAD_TURN_S = 0.03

Handler = Callable[[web.Request, PageSession], Awaitable[web.StreamResponse]]
T = TypeVar("T")
Moment = Annotated[float, Meta(ge=-1e11, le=1e11)]
Seconds = Annotated[float, Meta(gt=0, le=RECENT_S)]
ROUTES: dict[tuple[str, str], Handler] = {}


class _Recording(Struct, forbid_unknown_fields=True):
    label: str = ""
    labels: list[str] | None = None
    seconds: Seconds | None = None


class _Removal(Struct, forbid_unknown_fields=True):
    label: str | None = None
    take: str | None = None


class _Class(Struct, forbid_unknown_fields=True):
    label: str


class _Judging(Struct, forbid_unknown_fields=True):
    takes: list[str] | None = None
    insist: bool = False


class _Correction(Struct, forbid_unknown_fields=True):
    label: str | None
    time: Moment | None = None
    seconds: Seconds | None = None


class _Undoing(Struct, forbid_unknown_fields=True):
    change: int | None = None


class _Mending(Struct, forbid_unknown_fields=True):
    id: Annotated[int, Meta(ge=0, le=2**53)]
    label: str | UnsetType | None = UNSET
    repetitions: Annotated[int, Meta(ge=1, le=1_000_000)] | UnsetType | None = UNSET


class _Motion(Struct, forbid_unknown_fields=True):
    """A row is a time in seconds, acceleration in m/s² and rotation in degrees a second."""

    sender: Annotated[str, Meta(min_length=1, max_length=64)]
    rows: Annotated[
        list[tuple[Moment, float, float, float, float, float, float]], Meta(min_length=1)
    ]


class _Query(Struct):
    time: Moment | None = None
    since: Moment | None = None
    until: Moment = 1e11
    kind: Kind = "decisions"
    zone: str = "UTC"
    last: date | None = None
    days: Annotated[int, Meta(ge=1, le=366)] = 7

    def time_zone(self) -> tzinfo:
        try:
            return ZoneInfo(self.zone)
        except (KeyError, ValueError, OSError):
            raise WearletError(f"there is no time zone '{self.zone}'") from None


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


@_route("POST", "/api/motion")
async def _motion(request: web.Request, page: PageSession) -> web.Response:
    motion, source = await _body(request, _Motion), page.wearer.source
    if not isinstance(source, PhoneSource):
        raise WearletError("this wearer's source is not a phone")
    rows = np.array(motion.rows)
    source.receive(motion.sender, Samples(rows[:, 0], rows[:, 1:]))
    return web.json_response({"received": len(rows)})


@_route("POST", "/api/takes")
async def _start_recording(request: web.Request, page: PageSession) -> web.Response:
    asked = await _body(request, _Recording)
    names = [asked.label] if asked.labels is None else asked.labels
    await page.start_recording(names, asked.seconds, needs_viewer=asked.labels is not None)
    return web.json_response(page.state())


@_route("DELETE", "/api/recording")
async def _stop_recording(request: web.Request, page: PageSession) -> web.Response:
    page.stop_recording()
    return web.json_response(page.state())


@_route("DELETE", "/api/takes")
async def _remove_takes(request: web.Request, page: PageSession) -> web.Response:
    removal = await _body(request, _Removal)
    if (take_id := removal.take) is not None:
        await page.change(lambda own: page.calibrating.remove_take(own, take_id))
    else:
        page.stop_recording()
        await page.change(lambda own: PendingTakes(own).drop(removal.label))
    return web.json_response(page.state())


@_route("POST", "/api/classes")
async def _add_class(request: web.Request, page: PageSession) -> web.Response:
    name = (await _body(request, _Class)).label
    label = await page.change(lambda own: page.calibrating.add_class(own, name))
    return web.json_response({"label": label})


@_route("DELETE", "/api/classes")
async def _remove_class(request: web.Request, page: PageSession) -> web.Response:
    label = (await _body(request, _Class)).label
    await page.change(lambda own: page.calibrating.remove_class(own, label))
    return web.json_response(page.state())


@_route("POST", "/api/calibrate")
async def _calibrate(request: web.Request, page: PageSession) -> web.Response:
    asked = await _body(request, _Judging)
    return _verdict(
        await page.change(
            lambda own: page.calibrating.calibrate(own, asked.takes, insist=asked.insist)
        )
    )


@_route("POST", "/api/correct")
async def _correct(request: web.Request, page: PageSession) -> web.Response:
    correction = await _body(request, _Correction)
    return _verdict(await page.correct(correction.label, correction.time, correction.seconds))


@_route("POST", "/api/undo")
async def _undo(request: web.Request, page: PageSession) -> web.Response:
    change_id = (await _body(request, _Undoing)).change
    undone = await page.change(lambda own: page.calibrating.undo(own, change_id))
    return web.json_response(undone._asdict() if undone else None)


@_route("GET", "/api/decisions")
async def _decisions(request: web.Request, page: PageSession) -> web.Response:
    return web.json_response([decision.as_dict() for decision in page.offer_decisions()])


@_route("GET", "/api/explain")
async def _explain(request: web.Request, page: PageSession) -> web.Response:
    time_s = _query(request).time
    snapshot = page.snapshot_with(time_s)
    explanation = await page.work(lambda own: snapshot.explain(time_s, own.examples()))
    return web.json_response(explanation.as_dict())


@_route("GET", "/api/importance")
async def _importance(request: web.Request, page: PageSession) -> web.Response:
    snapshot, model = page.snapshot_with(None), page.wearer.model

    def importance(own: Personaliser) -> dict[str, dict[str, float]]:
        head = model.heads[0].head
        picker = MomentPicker.of(model.runtime, head, [snapshot.embedded(), *own.examples()])
        return channel_importance(model.runtime, head, picker)

    return web.json_response(await page.work(importance))


async def _history_of(page: PageSession, since_s: float, until_s: float) -> History:
    unstored = page.wearer.journal.unstored()
    return await page.work(lambda own: History(own.store, own.wearer, since_s, until_s, unstored))


async def _asked_history(request: web.Request, page: PageSession) -> History:
    query = _query(request)
    since_s = time.time() - DAY_S if query.since is None else query.since
    return await _history_of(page, since_s, query.until)


@_route("GET", "/api/history")
async def _history(request: web.Request, page: PageSession) -> web.Response:
    history = await _asked_history(request, page)
    return web.json_response(await page.work(lambda _: timeline(history.bout_table())))


@_route("GET", "/api/bouts")
async def _bouts(request: web.Request, page: PageSession) -> web.Response:
    unfinished_id = page.wearer.journal.first_unfinished_id
    history = await _asked_history(request, page)
    table = await page.work(lambda _: history.bout_table())
    ids = np.sort(table.id[table.is_class & (table.id < unfinished_id)]).tolist()
    listed_ids = set(ids[-MAX_LISTED_BOUTS:])
    rows = await page.work(lambda _: history.bouts(min(listed_ids, default=unfinished_id)))
    listed = [row.as_dict() for row in rows if row.id in listed_ids]
    return web.json_response({"bouts": listed, "count": len(ids)})


@_route("POST", "/api/bouts")
async def _mend_bout(request: web.Request, page: PageSession) -> web.Response:
    asked = await _body(request, _Mending)
    row, learnt = await mend(page, asked.id, asked.label, asked.repetitions)
    return web.json_response(row.as_dict() | {"learnt": learnt and asdict(learnt)})


@_route("GET", "/api/days")
async def _days(request: web.Request, page: PageSession) -> web.Response:
    query = _query(request)
    zone = query.time_zone()
    last = query.last or datetime.now(zone).date()
    if not 1900 < last.year < 9000:
        raise WearletError(f"there is no history on {last}")
    days = [last - timedelta(earlier) for earlier in reversed(range(query.days))]
    # From a day earlier, so that a bout from before the first day is not cut to begin on it.
    history = await _history_of(page, midnight_s(days[0], zone, -1), midnight_s(last, zone, 2))
    totals = await page.work(lambda _: day_totals(history.bout_table(), days, zone))
    return web.json_response(totals)


@_route("GET", "/api/history.csv")
async def _history_csv(request: web.Request, page: PageSession) -> web.StreamResponse:
    query = _query(request)
    history = await _history_of(
        page, -math.inf if query.since is None else query.since, query.until
    )
    pieces = (text.encode() for text in history.csv(query.kind, query.time_zone()))
    return await _download(request, page, pieces, f"{query.kind}.csv", "text/csv; charset=utf-8")


@_route("GET", "/api/export")
async def _export(request: web.Request, page: PageSession) -> web.StreamResponse:
    zone, unstored = _query(request).time_zone(), page.wearer.journal.unstored()
    own = page.wearer.model.personaliser
    pieces = export_wearer(own.store, own.wearer, unstored, zone)
    return await _download(request, page, pieces, "wearer.zip", "application/zip")


def _next_pieces(pieces: Iterator[bytes]) -> bytes | None:
    """Return what can be made in about DOWNLOAD_TURN_S, or None at the end."""
    made, until_s = [], time.monotonic() + DOWNLOAD_TURN_S
    for piece in pieces:
        made.append(piece)
        if time.monotonic() > until_s:
            break
    return b"".join(made) if made else None


async def _download(
    request: web.Request, page: PageSession, pieces: Iterator[bytes], name: str, content_type: str
) -> web.StreamResponse:
    """Send a file as it is made. The wearer's other requests take turns with it."""
    disposition = f'attachment; filename="{name}"'
    response = web.StreamResponse(
        headers={"Content-Type": content_type, "Content-Disposition": disposition}
    )
    try:
        while (data := await page.work(lambda _: _next_pieces(pieces))) is not None:
            await response.prepare(request)
            await response.write(data)
    except WearletError:
        if not (response.prepared and request.transport):
            raise
        request.transport.abort()  # so that half a file does not pass for the whole
    return response


@_route("POST", "/api/forget")
async def _forget(request: web.Request, page: PageSession) -> web.Response:
    await page.work(lambda own: forget(own.store, own.wearer))
    page.forget()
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
