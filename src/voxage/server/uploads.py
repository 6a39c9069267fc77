"""Uploads: received into memory, never onto disk, and analysed in worker processes."""

import asyncio
import sys
from collections.abc import AsyncGenerator, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request

from voxage.analysis.batch import DEFAULT_TIMEOUT_S
from voxage.analysis.batch.workers import Crew
from voxage.analysis.estimates import Estimator
from voxage.analysis.records import Record
from voxage.errors import VoxageError
from voxage.parallel import n_cores
from voxage.server.refusals import Reason, Refusal, stopping
from voxage.server.settings import Limits
from voxage.server.upload_job import NamedBytes, Upload, UploadJob

_FULL_UPLOADS_HELD = 2  # together, uploads may fill this many times the limit of one
_FORM_BYTES = 4096  # what a form adds to its file
_HOW = "Send one file as the multipart field `file`, and any options in the query."


class _InMemory(MultiPartParser):
    spool_max_size = sys.maxsize


class Uploads:
    def __init__(self, estimator: Estimator, limits: Limits) -> None:
        self._job, self._limits = UploadJob(estimator), limits
        self._max_bytes = limits.max_upload_mb * 1e6 + _FORM_BYTES
        self._n_bytes: dict[asyncio.Timeout, int] = {}  # of each open upload, by its means to stop
        # At least two, so that a file which hangs its decoder holds up no other.
        self._threads = ThreadPoolExecutor(max(n_cores(), 2))

    @property
    def n_open(self) -> int:
        return len(self._n_bytes)

    async def answer(
        self, request: Request, describe: Callable[[NamedBytes], Upload]
    ) -> list[Record]:
        if self.n_open >= self._limits.max_uploads:
            raise Refusal(Reason.busy, f"the limit of {self.n_open} uploads at once is reached.")
        self._check_size(int(request.headers.get("content-length", 0)))
        stop = asyncio.timeout(None)
        try:
            async with stop:
                self._n_bytes[stop] = 0
                with await self._receive(request, stop) as sound:
                    return await self._analyse(request, describe(sound))
        except TimeoutError:
            idle = Refusal(Reason.idle, f"the upload stalled for {self._limits.idle_s:g} s.")
            raise (stopping() if stop.expired() else idle) from None
        finally:
            del self._n_bytes[stop]

    def abandon(self) -> None:
        for stop in self._n_bytes:
            if not stop.expired():
                stop.reschedule(0)

    async def _receive(self, request: Request, key: asyncio.Timeout) -> NamedBytes:
        if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
            raise Refusal(Reason.bad_input, f"the request is not a form. {_HOW}")
        parser = _InMemory(request.headers, self._body(request, key), max_files=1, max_fields=0)
        try:
            file = (await parser.parse()).get("file")
        except (MultiPartException, ValueError):
            file = None
        if not isinstance(file, UploadFile):
            raise Refusal(Reason.bad_input, f"the form cannot be used. {_HOW}")
        spool: Any = file.file
        with spool:
            sound = NamedBytes(spool._file.getvalue())  # `read` would copy it, while calls wait
        sound.name = file.filename or "<upload>"
        return sound

    async def _body(self, request: Request, key: asyncio.Timeout) -> AsyncGenerator[bytes, None]:
        chunks = request.stream()
        while chunk := await asyncio.wait_for(anext(chunks, b""), self._limits.idle_s):
            self._n_bytes[key] += len(chunk)
            self._check_size(self._n_bytes[key])
            if sum(self._n_bytes.values()) > _FULL_UPLOADS_HELD * self._max_bytes:
                raise Refusal(Reason.busy, "the memory for uploads is full.")
            yield chunk

    def _check_size(self, n_bytes: int) -> None:
        if n_bytes > self._max_bytes:
            limit_mb = self._limits.max_upload_mb
            raise Refusal(Reason.too_large, f"the upload is over the limit of {limit_mb:g} MB.")

    async def _analyse(self, request: Request, upload: Upload) -> list[Record]:
        """Leaving the crew kills its worker, so a client that hangs up costs no more."""
        with Crew(self._job, DEFAULT_TIMEOUT_S) as crew:
            result = asyncio.wrap_future(self._threads.submit(crew.run, upload))
            hung_up: asyncio.Future[Any] = asyncio.ensure_future(request.receive())
            try:
                await asyncio.wait([result, hung_up], return_when=asyncio.FIRST_COMPLETED)
                if not result.done():
                    raise ClientDisconnect
                records = result.result().records
            finally:
                result.cancel()
                hung_up.cancel()
        if records[0].error:
            raise Refusal.of(VoxageError(records[0].error))
        return records
