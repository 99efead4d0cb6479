"""Serve the page, and keep everyone out but each wearer from their own."""

import contextlib
import errno
import logging
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

import msgspec
from aiohttp import web

from wearlet_edge.digests import digest
from wearlet_edge.errors import WearletError
from wearlet_edge.page.access import LOOPBACK_NAMES, lan_address, own_names, tls_context
from wearlet_edge.page.routes import ROUTES, Handler
from wearlet_edge.page.session import PageSession
from wearlet_edge.service.gateway import Gateway, Plan
from wearlet_edge.sources.phone import PhoneSource

USUAL_PORT = 8765
MAX_BODY_BYTES = 4096
STATIC = Path(__file__).with_name("static")
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; "
    "frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}

log = logging.getLogger("wearlet")

Plain = Callable[[web.Request], Awaitable[web.StreamResponse]]


def _refusal(status: int, message: object) -> web.Response:
    return web.json_response({"error": str(message)}, status=status)


def _without_port(host: str) -> str:
    if host.startswith("["):  # an IPv6 address
        return host[1:].partition("]")[0]
    return host.partition(":")[0]


def _application(
    gateway: Gateway, pages: dict[str, PageSession], names: set[str]
) -> web.Application:
    """`pages` are by their token's hash, so that the time a look-up takes tells nothing."""

    @web.middleware
    async def only_our_own(request: web.Request, handler: Plain) -> web.StreamResponse:
        host = request.headers.get("Host", "").lower()
        own_address = (request.get_extra_info("sockname") or [None])[0]
        # A name that merely resolves to us, as in DNS rebinding, is not ours.
        if _without_port(host) not in {*names, own_address}:
            return _refusal(403, "this gateway does not go by that name")
        own_origin = f"{request.scheme}://{host}"
        if request.headers.get("Origin", own_origin).lower() != own_origin:
            return _refusal(403, "requests from other sites are refused")
        if (request.content_length or 0) > MAX_BODY_BYTES:
            return _refusal(413, f"a request may have {MAX_BODY_BYTES} bytes")
        return await handler(request)

    def with_page(handler: Handler) -> Plain:
        async def handle(request: web.Request) -> web.StreamResponse:
            bearer = request.headers.get("Authorization", "").removeprefix("Bearer ")
            token = bearer or request.query.get("token", "")
            page = pages.get(digest(token.encode(errors="replace")))
            if page is None or page.wearer.forgotten:
                return _refusal(401, "this link is not valid. Use the one that the gateway printed")
            page.wearer.catch_up()
            try:
                return await handler(request, page)
            except (WearletError, msgspec.MsgspecError, UnicodeError) as error:
                return _refusal(400, error)

        return handle

    def static(path: Path) -> Plain:
        async def handle(request: web.Request) -> web.StreamResponse:
            return web.FileResponse(path)

        return handle

    async def health(request: web.Request) -> web.Response:
        """It needs no token, so it names no wearer and no device."""
        if gateway.storage.problem:
            return web.json_response({"status": "not storing"}, status=503)
        served = [session for session in gateway.sessions if not session.forgotten]
        if faults := [fault for session in served if (fault := session.public_fault())]:
            return web.json_response({"status": "no signal", "problems": faults}, status=503)
        links = [link for session in served for link in session.status().links]
        is_waiting = any(link.state == "lost" for link in links)
        return web.json_response({"status": "waiting for a sensor" if is_waiting else "ok"})

    async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(HEADERS)

    application = web.Application(middlewares=[only_our_own], client_max_size=MAX_BODY_BYTES)
    application.on_response_prepare.append(add_headers)
    application.router.add_get("/healthz", health)
    for path in STATIC.iterdir():
        application.router.add_get("/" + path.name.removesuffix("index.html"), static(path))
    for (method, route), handler in ROUTES.items():
        application.router.add_route(method, route, with_page(handler))
    return application


@contextlib.asynccontextmanager
async def serving_page(gateway: Gateway, plan: Plan) -> AsyncIterator[dict[str, str]]:
    """Serve for the duration, and give each wearer's link."""
    tokens: dict[str, str] = {}
    pages: dict[str, PageSession] = {}
    if plan.new_links:
        gateway.store.drop_tokens()
    for session in gateway.sessions:
        tokens[session.name] = gateway.store.token(session.journal.wearer_id)
        pages[digest(tokens[session.name].encode())] = PageSession(session, gateway.storage)
    names, listen_on, shown, tls = LOOPBACK_NAMES, "127.0.0.1", "http://127.0.0.1", None
    if plan.lan:
        names, listen_on, shown = names | own_names(), "0.0.0.0", f"https://{lan_address()}"
        tls, fingerprint = tls_context(gateway.store.database.path.parent)
        log.info(
            "The page's certificate is its own, so a browser asks once. Its SHA-256: %s",
            fingerprint,
        )
    elif any(isinstance(session.source, PhoneSource) for session in gateway.sessions):
        log.warning("Without --lan, no phone can reach the page")
    # Neither log may see a request: its address can hold a token.
    quiet = logging.Logger("aiohttp", logging.CRITICAL)
    runner = web.AppRunner(
        _application(gateway, pages, names), access_log=None, logger=quiet, shutdown_timeout=0.2
    )
    await runner.setup()
    try:
        port = await _listen(runner, listen_on, plan.port, tls)
        yield {wearer: f"{shown}:{port}/?token={token}" for wearer, token in tokens.items()}
    finally:
        transports = [own.transport for own in runner.server.connections] if runner.server else []
        await runner.cleanup()
        # A TLS connection would wait for the browser's goodbye, until after the loop has ended.
        for transport in filter(None, transports):
            transport.abort()


async def _listen(
    runner: web.AppRunner, host: str, port: int | None, tls: ssl.SSLContext | None
) -> int:
    """Listen on the given port, or else on the usual one or any that is free. Return the port."""
    wanted = USUAL_PORT if port is None else port
    try:
        await web.TCPSite(runner, host, wanted, ssl_context=tls).start()
    except OSError as error:
        if port is None and error.errno == errno.EADDRINUSE:
            return await _listen(runner, host, 0, tls)
        raise WearletError(f"cannot serve the page on port {wanted}: {error.strerror}") from error
    return int(runner.addresses[0][1])
