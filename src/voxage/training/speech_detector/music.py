"""Random music for every General MIDI instrument, played by FluidSynth."""

import struct
import subprocess
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.random import Generator

PIECE_S = 8
_TICKS_PER_S = 960  # 480 a beat, at MIDI's default of 120 beats a minute.
_NOTE_OFF, _NOTE_ON, _CONTROL, _PROGRAM, _BEND = 0x80, 0x90, 0xB0, 0xC0, 0xE0
_VIBRATO, _VOLUME, _REVERB, _ALL_SOUND_OFF = 1, 7, 91, 120
_DRUM_CHANNEL = 9
_SCALES = [(0, 2, 4, 5, 7, 9, 11), (0, 2, 3, 5, 7, 8, 10), (0, 3, 5, 6, 7, 10), (0, 2, 4, 7, 9)]
# Guitars, bowed strings, brass, reeds, pipes and synthesiser leads come closest to a voice.
_VOICE_LIKE = [*range(21, 32), *range(40, 43), *range(56, 88), 109, 110, 111]

Event = tuple[float, bytes]  # A time in seconds, and a MIDI message.


def render_music(rng: Generator, n_pieces: int, soundfont: Path, output: Path) -> None:
    """Write a WAV file of `n_pieces` unrelated pieces, each `PIECE_S` long."""
    events = [
        (piece * PIECE_S + time_s, message)
        for piece in range(n_pieces)
        for time_s, message in _piece(rng)
        if time_s < PIECE_S
    ]
    score = output.with_suffix(".mid")
    score.write_bytes(_midi_file(events))
    options = ["-niq", "-r", "16000", "-g", "0.4", "-o", "synth.polyphony=128", "-C", "0"]
    subprocess.run(["fluidsynth", *options, "-F", output, soundfont, score], check=True)


def _piece(rng: Generator) -> Iterator[Event]:
    beat_s = 60 / rng.uniform(60, 170)
    steps, key = _SCALES[rng.integers(len(_SCALES))], int(rng.integers(12))
    scale = [note for note in range(24, 100) if (note - key) % 12 in steps]
    for channel in (0, 1, 2, 3, _DRUM_CHANNEL):  # FluidSynth plays on while any note sounds.
        yield PIECE_S - 1e-9, bytes([_CONTROL | channel, _ALL_SOUND_OFF, 0])
    lead = rng.choice(_VOICE_LIKE) if rng.random() < 0.5 else rng.integers(120)
    parts = [(lead, rng.uniform(45, 82), 1)]
    if rng.random() < 0.7:
        bass = (rng.integers(32, 40), rng.uniform(32, 48), 1)
        chords = (rng.integers(104), rng.uniform(50, 70), 3)
        second = (rng.integers(120), rng.uniform(50, 88), 1)
        parts += [part for part in (bass, chords, second) if rng.random() < 0.6]
        if rng.random() < 0.65:
            yield from _drums(rng, beat_s)
    for channel, (program, centre, n_voices) in enumerate(parts):
        yield from _instrument(rng, channel, int(program))
        notes = [note for note in scale if abs(note - centre) < 10]
        yield from _line(rng, channel, notes, beat_s, n_voices)


def _instrument(rng: Generator, channel: int, program: int) -> Iterator[Event]:
    yield 0, bytes([_PROGRAM | channel, program])
    yield 0, bytes([_CONTROL | channel, _VOLUME, rng.integers(70, 128)])
    yield 0, bytes([_CONTROL | channel, _REVERB, rng.integers(100)])
    yield 0, bytes([_CONTROL | channel, _VIBRATO, rng.integers(128) if rng.random() < 0.3 else 0])
    yield 0, bytes([_BEND | channel, 0, 64])


def _line(
    rng: Generator, channel: int, notes: list[int], beat_s: float, n_voices: int
) -> Iterator[Event]:
    """A random walk over `notes`, in thirds when there are several voices."""
    unit_s = beat_s * rng.choice([0.25, 0.5, 0.5, 1]) * (2 if n_voices > 1 else 1)
    legato, rests = rng.uniform(0.4, 1), rng.uniform(0, 0.4)
    slides = rng.random() if rng.random() < 0.35 else 0
    time_s, place = 0.01, int(rng.integers(len(notes)))
    while time_s < PIECE_S:
        length_s = unit_s * rng.choice([1, 1, 1, 2, 2, 3, 4])
        place = (place + int(rng.integers(-3, 4))) % len(notes)
        if rng.random() > rests:
            for note in notes[place::2][:n_voices]:
                yield time_s, bytes([_NOTE_ON | channel, note, rng.integers(60, 125)])
                yield time_s + legato * length_s, bytes([_NOTE_OFF | channel, note, 0])
            if rng.random() < slides:
                yield from _slide(rng, channel, time_s, min(length_s, rng.uniform(0.05, 0.3)))
        time_s += length_s


def _slide(rng: Generator, channel: int, start_s: float, length_s: float) -> Iterator[Event]:
    depth = rng.uniform(-63, 40)
    for done in np.linspace(0, 1, 16):
        yield start_s + done * length_s, bytes([_BEND | channel, 0, int(64 + depth * (1 - done))])


def _drums(rng: Generator, beat_s: float) -> Iterator[Event]:
    yield 0, bytes([_PROGRAM | _DRUM_CHANNEL, rng.choice([0, 8, 16, 24, 25, 32, 40])])
    for drum in (36, 38, 42, *rng.integers(35, 82, 2)):
        pattern = rng.random(16) < rng.uniform(0.1, 0.5)
        for step, time_s in enumerate(np.arange(0.01, PIECE_S, beat_s / 4)):
            if pattern[step % 16]:
                yield time_s, bytes([_NOTE_ON | _DRUM_CHANNEL, drum, rng.integers(50, 120)])


def _midi_file(events: list[Event]) -> bytes:
    track, previous = bytearray(), 0
    for time_s, message in sorted(events, key=lambda event: event[0]):
        tick = round(time_s * _TICKS_PER_S)
        high, low = divmod(tick - previous, 128)  # No wait is longer than a piece: two bytes do.
        track += bytes([128 | high, low]) + message
        previous = tick
    track += b"\x00\xff\x2f\x00"
    header = struct.pack(">4sIHHH4sI", b"MThd", 6, 0, 1, _TICKS_PER_S // 2, b"MTrk", len(track))
    return header + track
