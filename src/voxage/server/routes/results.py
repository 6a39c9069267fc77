"""How an application learns the results of calls: `/v1/calls` and `/v1/events`."""

import json
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import JSONResponse, StreamingResponse
from starlette.types import Receive, Scope, Send

from voxage.server.board import Board, Watcher
from voxage.server.queries import EventsQuery
from voxage.server.refusals import Reason, Refusal
from voxage.server.service import TheService

router = APIRouter()


class _EventStream(StreamingResponse):
    """It holds a watcher for just as long as it is being sent."""

    media_type = "text/event-stream"

    def __init__(self, board: Board, call_id: str | None, status_code: int = 200) -> None:
        super().__init__((), status_code, {"X-Accel-Buffering": "no"})  # or nginx holds events back
        self._board, self._call_id = board, call_id

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._board.watch(self._call_id) as watcher:
            self.body_iterator = self._events(watcher)
            await super().__call__(scope, receive, send)

    async def _events(self, watcher: Watcher) -> AsyncIterator[str]:
        async for state in self._board.changes(watcher):
            yield f"data: {json.dumps(state)}\n\n" if state else ":\n\n"


@router.get("/v1/calls")
async def open_calls(service: TheService) -> JSONResponse:
    """The state of each open call."""
    return JSONResponse([state for state in service.board.states.values() if not state["final"]])


@router.get("/v1/calls/{call_id}")
async def call(call_id: str, service: TheService) -> JSONResponse:
    """A call's state: `call_id`, `protocol`, `final`, and `records`, one for each track."""
    if call_id not in service.board.states:
        raise Refusal(Reason.unknown, "there is no such call. It has not begun, or has expired.")
    return JSONResponse(service.board.states[call_id])


@router.get("/v1/events", response_class=_EventStream)
async def events(service: TheService, query: Annotated[EventsQuery, Query()]) -> StreamingResponse:
    """Server-sent events, each a call's new state. With `call_id`, they end when that call does."""
    return _EventStream(service.board, query.call_id)
