"""Twilio Media Streams: its messages, and the signature of its handshake."""

import base64
import hmac
from itertools import product
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from voxage.server.refusals import Reason, Refusal
from voxage.server.settings import TWILIO_VARIABLE, Settings

TWILIO_PATH = "/v1/twilio"

TrackName = Literal["inbound", "outbound"]


class _Format(Struct, rename="camel"):
    encoding: Literal["audio/x-mulaw"]
    sample_rate: Literal[8000]
    channels: Literal[1]


class Start(Struct, rename="camel"):
    call_sid: str
    tracks: Annotated[set[TrackName], Meta(min_length=1)]
    media_format: _Format


class Media(Struct):
    track: TrackName
    payload: bytes


class Stop:
    pass


class _Message(Struct):
    event: str
    start: Start | None = None
    media: Media | None = None


_decoder = msgspec.json.Decoder(_Message)


def parse_message(text: str | bytes) -> Start | Media | Stop | None:
    """None for an event that says nothing of the sound, such as `dtmf` or one that Twilio adds."""
    try:
        message = _decoder.decode(text)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        # The library's own words can quote the message, which may hold sound.
        place = str(error).rpartition(" - at ")[2] if " - at `$" in str(error) else "its top"
        raise Refusal(Reason.bad_input, f"a message is not as Twilio sends, at {place}.") from None
    if message.event == "stop":
        return Stop()
    if message.event not in ("start", "media"):
        return None
    if body := message.start if message.event == "start" else message.media:
        return body
    raise Refusal(Reason.bad_input, f"a {message.event} message has no `{message.event}` field.")


def check_signature(signature: str, settings: Settings) -> None:
    """It is an HMAC of the URL in the TwiML, which only the settings can be trusted to give."""
    public, secret = settings.public, settings.twilio_secret
    if not (public and secret):
        raise Refusal(Reason.forbidden, f"Twilio needs --public-url and {TWILIO_VARIABLE}.")
    # Twilio may sign with or without the port and a final slash. Its shared keys use SHA-256.
    hosts = (public.netloc, public.hostname, f"{public.hostname}:{public.port or 443}")
    for host, ending, digest in product(hosts, ("", "/"), ("sha1", "sha256")):
        url = f"wss://{host}{public.path}{TWILIO_PATH}{ending}"
        expected = base64.b64encode(hmac.digest(secret.encode(), url.encode(), digest))
        if hmac.compare_digest(expected, signature.encode()):
            return
    raise Refusal(
        Reason.forbidden,
        f"the signature is wrong. The TwiML's URL must be --public-url with {TWILIO_PATH} added, "
        f"and {TWILIO_VARIABLE} the account's primary token.",
    )
