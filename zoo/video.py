"""Videos, read frame by frame as a player shows them, and written with what was found."""

import os
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from io import BytesIO
from numbers import Integral
from pathlib import Path
from typing import Any

import av
import numpy as np
from PIL import Image, ImageOps

from zoo.ahead import ahead
from zoo.errors import ImageError, UsageError, ZooError, brief
from zoo.files import replacing
from zoo.folders import is_url
from zoo.images import MAX_PIXELS
from zoo.sources import Source

WRITTEN_SUFFIXES = (".mp4", ".mov", ".m4v", ".mkv", ".webm")

# FFmpeg also reads playlists and scripts, whatever their suffix, and those name other files and addresses.
_CONTAINERS = {"format_whitelist": "asf,avi,flv,matroska,mov,mpeg,mpegts", "protocol_whitelist": "none"}
_SIGNATURE = "Drawn by ovd-zoo"
_TICK = Fraction(1, 90_000)
_USUAL_RATE = 25
# By the signs of the display matrix's first two rows.
_TURNS = {
    (-1, 0, 0, 1): Image.Transpose.FLIP_LEFT_RIGHT,
    (-1, 0, 0, -1): Image.Transpose.ROTATE_180,
    (1, 0, 0, -1): Image.Transpose.FLIP_TOP_BOTTOM,
    (0, 1, 1, 0): Image.Transpose.TRANSPOSE,
    (0, 1, -1, 0): Image.Transpose.ROTATE_270,
    (0, -1, -1, 0): Image.Transpose.TRANSVERSE,
    (0, -1, 1, 0): Image.Transpose.ROTATE_90,
}


def frames(video: str | os.PathLike[str], every: int = 1) -> Iterator[Source]:
    """Every Nth frame of a file or URL, upright, for `predict_many`. Its results have `frame` and `time`."""
    if not isinstance(every, Integral) or every < 1:
        raise UsageError(f"every is {every!r}, and must be a whole number from 1 up.")
    return ahead(read_frames(os.fspath(video), lambda number: number % every == 0))


def read_frames(
    name: str, wanted: Callable[[int], bool], megapixels: float = MAX_PIXELS / 1e6
) -> Generator[Source, None, None]:
    """A damaged video gives its frames as far as they go, and then raises."""
    with _opened(name) as stream:
        decoder = stream.codec_context
        decoder.thread_type = "AUTO"
        gap, stretch = 1 / _rate(stream), float(stream.sample_aspect_ratio or 1)
        decoder.options = {"max_pixels": str(round(megapixels * 1.1e6))}  # Sizes may change.
        if decoder.width * decoder.height * max(stretch, 1) > megapixels * 1e6:
            raise ValueError(f"its frames are over the limit of {megapixels:g} megapixels")
        number, start, time, end, turn = -1, 0.0, -gap, 0.0, None
        for number, frame in enumerate(stream.container.decode(stream)):
            ticks = frame.dts if stream.container.format.name == "avi" else frame.pts  # AVI has no other.
            stamp = None if ticks is None else float(ticks * stream.time_base)
            if number == 0:
                start, turn = stamp or 0, _turn(frame)
            time = stamp - start if stamp is not None and stamp - start > time else time + gap
            end = time + (float(frame.duration * frame.time_base) if frame.duration else gap)
            if wanted(number):
                width = max(1, round(frame.width * stretch))
                image = Image.fromarray(frame.to_ndarray(width=width, format="rgb24"))
                upright = image if turn is None else image.transpose(turn)
                yield Source(name, upright, frame=number, time=round(time, 6))
        if number < 0:
            raise ValueError("it has no frames")
        if stream.duration and end < 0.95 * (length := float(stream.duration * stream.time_base)) - 1:
            raise ValueError(f"it breaks off after {end:.1f} of {length:.1f} seconds")


def frame_count(name: str) -> int | None:
    """As the file's header has it. A URL is not fetched for this."""
    if is_url(name):
        return None
    try:
        with _opened(name) as stream:
            seconds = (stream.container.duration or 0) / av.time_base
            return stream.frames or round(seconds * _rate(stream)) or None
    except ImageError:
        return None


def count_packets(name: str) -> int:
    """How many frames a file holds, whatever its header says. Nothing is decoded."""
    with _opened(name) as stream:
        return max(sum(packet.size > 0 for packet in stream.container.demux(stream)), 1)


def drawn_by_zoo(path: str | Path) -> bool:
    try:
        with _opened(str(path)) as stream:
            return _SIGNATURE in stream.container.metadata.values()
    except ImageError:
        return False


def require_writable(path: Path) -> None:
    if path.suffix.lower() not in WRITTEN_SUFFIXES:
        raise UsageError(f"Cannot save a video as {path.name}. Use one of {', '.join(WRITTEN_SUFFIXES)}.")


@contextmanager
def writing(path: Path) -> Iterator[Callable[[Image.Image, float], None]]:
    """Yield a function that adds a picture at a time in seconds. The file appears when the block ends."""
    require_writable(path)
    with ExitStack() as stack:
        with _writing_errors(path):
            container = stack.enter_context(av.open(str(stack.enter_context(replacing(path))), "w"))
            encoder = _Encoder(container, path)
        yield encoder.add
        with _writing_errors(path):
            encoder.finish()
            stack.close()


class _Encoder:
    """One picture is held back, since only the next one's time says how long it is shown."""

    def __init__(self, container: Any, path: Path) -> None:
        self._container, self._path = container, path
        self._stream: Any = None
        self._held: tuple[Image.Image, int] | None = None
        self._ticks = round(1 / _TICK / _USUAL_RATE)
        self._durations: dict[int, int] = {}
        container.metadata["comment"] = _SIGNATURE

    def add(self, image: Image.Image, time: float) -> None:
        tick = round(time / _TICK)
        if self._held:
            self._ticks = max(tick - self._held[1], 1)
            tick = self._held[1] + self._ticks
            with _writing_errors(self._path):
                self._encode(*self._held)
        self._held = image, tick

    def finish(self) -> None:
        if self._held is None:
            raise ValueError("there are no frames")
        self._encode(*self._held)
        self._mux(self._stream.encode())

    def _encode(self, image: Image.Image, tick: int) -> None:
        if self._stream is None:
            self._stream = self._add_stream(image.size)
        size = self._stream.codec_context.width, self._stream.codec_context.height
        frame = av.VideoFrame.from_image(image if image.size == size else ImageOps.pad(image, size))
        frame.pts, frame.time_base = tick, _TICK
        self._durations[tick] = self._ticks
        self._mux(self._stream.encode(frame))

    def _mux(self, packets: list[Any]) -> None:
        for packet in packets:
            packet.duration = self._durations.pop(packet.pts, self._ticks)
            self._container.mux(packet)

    def _add_stream(self, size: tuple[int, int]) -> Any:
        codec, options = "libx264", {"crf": "20", "preset": "veryfast", "bf": "0"}
        if self._path.suffix.lower() == ".webm":
            codec, options = "libvpx-vp9", {"crf": "30", "b": "0", "deadline": "realtime", "cpu-used": "8"}
        rate = (1 / (self._ticks * _TICK)).limit_denominator(1001) or Fraction(1, 1000)
        stream = self._container.add_stream(codec, rate, options)
        encoder = stream.codec_context
        stream.time_base = encoder.time_base = _TICK
        # Players expect colour at half resolution, which needs even sides.
        encoder.width, encoder.height = (side + side % 2 for side in size)
        encoder.pix_fmt = "yuv420p"
        encoder.colorspace = 6  # BT.601, which the conversion from RGB uses.
        return stream


@contextmanager
def _writing_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (av.FFmpegError, OSError, ValueError) as error:
        raise ZooError(f"Cannot write {path}: {brief(error)}.") from error


@contextmanager
def _opened(name: str) -> Iterator[Any]:
    """The video stream. FFmpeg gets an open file, so that it takes no name for a protocol."""
    try:
        content = Source(name).read().content if is_url(name) else None
        with BytesIO(content) if isinstance(content, bytes) else Path(name).open("rb") as file:
            try:
                container = av.open(file, "r", container_options=dict(_CONTAINERS))
            except (av.FFmpegError, OSError) as error:
                raise ValueError("it is corrupt, or not a video") from error
            with container:
                stream: Any = container.streams.best("video")
                if stream is None or stream.codec_context is None:
                    raise ValueError("it has no video that can be decoded")
                yield stream
    except av.FFmpegError as error:
        raise ImageError(f"Cannot read {name} to its end: it is damaged ({error.strerror}).") from error
    except (OSError, ValueError) as error:
        raise ImageError(f"Cannot read {name}: {brief(error)}.") from error


def _rate(stream: Any) -> float:
    return float(stream.average_rate or stream.guessed_rate or _USUAL_RATE)


def _turn(frame: Any) -> Image.Transpose | None:
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return None
    rows = np.frombuffer(bytes(matrix), np.int32)[[0, 1, 3, 4]].astype(float)
    return _TURNS.get(tuple(np.rint(rows / max(np.abs(rows).max(), 1)).astype(int).tolist()))
