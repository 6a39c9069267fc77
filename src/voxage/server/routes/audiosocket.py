"""The TCP port for Asterisk."""

from asyncio import StreamReader, StreamWriter, sleep
from contextlib import closing, suppress
from functools import partial
from ipaddress import ip_address
from uuid import UUID

from voxage.server.audiosocket_protocol import HANG_UP, FrameParser
from voxage.server.calls import CALLER, Call
from voxage.server.pace import READ_BYTES, Pace
from voxage.server.refusals import Reason, Refusal
from voxage.server.service import Service


async def take_call(service: Service, reader: StreamReader, writer: StreamWriter) -> None:
    with closing(writer):
        if not (peer := writer.get_extra_info("peername")):  # it has gone already
            return
        if not any(ip_address(peer[0]) in each for each in service.settings.audiosocket_peers):
            refusal = Refusal(Reason.forbidden, f"{peer[0]} is not in --audiosocket-allow.")
            service.metrics.refused("audiosocket", refusal)
            return
        with service.call("audiosocket") as call:
            await call.run(partial(_hear, reader, call, service))
            if call.refusal and not writer.is_closing():
                writer.write(HANG_UP)


async def _hear(reader: StreamReader, call: Call, service: Service) -> None:
    parser, pace = FrameParser(), Pace()
    with suppress(ConnectionError):
        while not parser.has_ended and (data := await reader.read(READ_BYTES)):
            for frame in parser.feed(data):
                if isinstance(frame, UUID):
                    call.name(str(frame))
                    continue
                if not call.tracks:
                    call.add_track(CALLER, service.estimator, frame.sample_rate, "s16le")
                await call.hear(CALLER, frame.samples)
            if (delay_s := pace.delay_s(parser.n_frames)) or len(data) == READ_BYTES:
                await sleep(delay_s)  # `read` gives no other connection a turn while it has more
