"""Flower's SuperLink or SuperNode as a child process: `link|node PARENT ARGUMENTS...`."""

import os
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from flwr.supercore.app_utils import start_parent_process_monitor

from wearlet_edge.fleet.keys import LOOPBACK

# The gateway's own inference goes first.
NODE_NICENESS = 10
MAX_REQUEST_BYTES = 64 << 20


def _link() -> None:
    """Flower's control routes ask no one who they are, so do their job here and serve none of them."""
    import uvicorn
    from flwr.common.constant import NOOP_ACCOUNT_NAME, NOOP_FLWR_AID
    from flwr.proto.control_pb2 import RegisterNodeRequest, StartRunRequest
    from flwr.proto.fab_pb2 import Fab
    from flwr.supercore.auth.typing import AccountInfo
    from flwr.superlink.cli.flower_superlink import (
        SuperLinkLifespan,
        _parse_superlink_lifespan_config,
    )
    from flwr.superlink.main import create_app
    from flwr.superlink.servicer.control.control_handlers import register_node, start_run
    from starlette.responses import Response

    config = _parse_superlink_lifespan_config()
    superlink = create_app(config, SuperLinkLifespan)
    state = superlink.state.linkstate_factory.state()
    account = AccountInfo(flwr_aid=NOOP_FLWR_AID, account_name=NOOP_ACCOUNT_NAME)
    for path in Path().glob("*.pub"):
        register_node(RegisterNodeRequest(public_key=path.read_bytes()), account, state)
    request = StartRunRequest(fab=Fab(content=Path("app.fab").read_bytes()))
    start_run(request, account, state, config.fleet_api_type)

    async def guarded(scope: Any, receive: Callable[[], Awaitable[Any]], send: Any) -> None:
        if scope["type"] != "lifespan":
            routes = ("/v1/fleet/", *["/v1/runtime/"] * (scope["client"][0] == LOOPBACK))
            headers = dict(scope["headers"])
            large = int(headers.get(b"content-length", 0)) > MAX_REQUEST_BYTES
            if large or b"transfer-encoding" in headers or not scope["path"].startswith(routes):
                return await Response(status_code=403)(scope, receive, send)
        return await superlink(scope, receive, send)

    uvicorn.run(
        guarded,
        host=config.host,
        port=config.port,
        ssl_keyfile=config.ssl_keyfile,
        ssl_certfile=config.ssl_certfile,
        proxy_headers=False,
        log_level="warning",
    )


def _node() -> None:
    from flwr.supernode.cli import flower_supernode

    if sys.platform != "win32":
        os.nice(NODE_NICENESS)
    flower_supernode()


if __name__ == "__main__":
    role, parent = sys.argv.pop(1), sys.argv.pop(1)
    start_parent_process_monitor(int(parent))
    if role == "link":
        _link()
    else:
        _node()
