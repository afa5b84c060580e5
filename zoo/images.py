"""Decoding an image to what a viewer shows: upright, 8-bit sRGB, on white where it is transparent."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from io import BytesIO
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError
from pillow_heif import register_heif_opener

from zoo.errors import ImageError, brief

MAX_PIXELS = 300_000_000

register_heif_opener()
if Image.MAX_IMAGE_PIXELS is not None:  # Pillow's own limit is below ours.
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)

_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_OTHER_BYTE = {";16B": ";16L", ";16L": ";16B", ";16N": ";16B" if sys.byteorder == "little" else ";16L"}


@dataclass(frozen=True)
class Picture:
    image: Image.Image
    size: tuple[int, int]
    """Of the upright original. `image` is smaller when the model had no use for more pixels."""


def decode(content: bytes | Image.Image, name: str, resolution: int | None, colour_profile: bool) -> Picture:
    """The first page or frame of a file, or an image from `render`.

    A side is left at least `resolution` long. Without `colour_profile`, RGB values are taken as they are.
    """
    with _explaining(name):
        if isinstance(content, Image.Image):
            image, size = content, content.size
        else:
            image, size = _open(content, resolution)
        if resolution and (factor := min(image.size) // resolution) > 1:
            image = image.reduce(factor)
        return Picture(_to_srgb(image) if colour_profile else image, size)


def render(image: Image.Image) -> Image.Image:
    """An upright RGB copy of a caller's image."""
    with _explaining("the image"):
        _check_pixels(image.size)
        image.load()
        upright = _turned(_flatten(image), _orientation(image))
        return upright.copy() if upright is image else upright


def from_array(array: np.ndarray) -> Image.Image:
    """(height, width) grey, or (height, width, 3 or 4) RGB or RGBA."""
    with _explaining("the array"):
        if array.ndim == 3 and array.shape[2] == 1:
            array = array[..., 0]
        if array.shape[2:] not in ((), (3,), (4,)) or array.ndim < 2:
            raise ValueError(f"its shape is {array.shape}, and must be (height, width, 3), in RGB order")
        _check_pixels((array.shape[1], array.shape[0]))
        return _flatten(Image.fromarray(_to_bytes(array)))


def _open(content: bytes, resolution: int | None) -> tuple[Image.Image, tuple[int, int]]:
    image: Image.Image = Image.open(BytesIO(content))
    if image.format == "EPS":
        raise ValueError("PostScript is a program, and is not run")
    _check_pixels(image.size)
    full_size = image.size
    drafted = resolution and image.format in ("JPEG", "MPO") and image.draft(None, (resolution, resolution))
    low_byte_tiles = _low_byte_tiles(image)
    image.load()
    width, height = full_size if drafted else image.size
    orientation = _orientation(image)
    # Colour that never sets its top bit is from a sensor of fewer bits, and would be nearly black.
    if low_byte_tiles and np.asarray(image)[..., :3].max() < 128:
        twin = Image.open(BytesIO(content))
        twin.tile = low_byte_tiles
        image = Image.fromarray(_to_bytes(np.asarray(image, np.uint16) << 8 | np.asarray(twin)))
    return _turned(_flatten(image), orientation), (height, width) if orientation >= 5 else (width, height)


def _low_byte_tiles(image: Any) -> list[Any]:
    """Pillow keeps the high byte of 16-bit colour. Read with the other byte order, it keeps the low one."""
    tiles = []
    for tile in image.tile:
        packing, *rest = tile.args if isinstance(tile.args, tuple) else [tile.args]
        if image.mode not in ("RGB", "RGBA") or packing not in [image.mode + end for end in _OTHER_BYTE]:
            return []
        tiles.append(tile._replace(args=(image.mode + _OTHER_BYTE[packing[-4:]], *rest)))
    return tiles


def _orientation(image: Image.Image) -> int:
    with suppress(Exception):  # Viewers show a photo with corrupt EXIF as it is stored.
        if (orientation := image.getexif().get(ExifTags.Base.Orientation)) in _TURNS:
            return int(orientation)
    return 1


def _turned(image: Image.Image, orientation: int) -> Image.Image:
    if orientation not in _TURNS:
        return image
    turned = image.transpose(_TURNS[orientation])
    turned.info = {"icc_profile": image.info.get("icc_profile")}  # Its EXIF would turn it a second time.
    return turned


def _flatten(image: Image.Image) -> Image.Image:
    """Any mode to RGB."""
    profile = image.info.get("icc_profile")
    if image.mode == "F" or image.mode.startswith("I"):
        values = np.asarray(image)
        grey = _stretch(values)
        if "transparency" in image.info:
            grey[values == image.info["transparency"]] = 255
        return Image.fromarray(grey).convert("RGB")
    if image.mode == "CMYK":
        return _to_srgb(image).convert("RGB")
    if image.has_transparency_data:
        layer = image.convert("RGBA")
        image = Image.new("RGB", image.size, "white")
        image.paste(layer, mask=layer)
        image.info["icc_profile"] = profile
    return image if image.mode == "RGB" else image.convert("RGB")


def _to_bytes(array: np.ndarray) -> np.ndarray:
    if array.dtype == np.uint8:
        return array
    if array.ndim == 3 and array.shape[2] == 4:
        alpha = array[..., 3:]
        opaque = 65535 if array.dtype == np.uint16 else 1 if alpha.max() <= 1 else 255
        return np.concatenate(
            [_to_bytes(array[..., :3]), np.rint(alpha * (255 / opaque)).astype(np.uint8)], 2
        )
    if array.dtype not in (np.uint16, np.int16):
        low, high = array.min(), array.max()
        for white in (1, 255):  # From 0 to 1, or bytes in a wider type. Resampling overshoots both a little.
            if low >= -0.25 * white and high <= 1.25 * white and (white == 1 or high > 16):
                return np.rint(array.astype(np.float32) * (255 / white)).clip(0, 255).astype(np.uint8)
    return _stretch(array)


def _stretch(values: np.ndarray) -> np.ndarray:
    """To bytes, from the range that the values use."""
    values = values.astype(np.float32)
    known = np.isfinite(values)
    low, high = values.min(where=known, initial=np.inf), values.max(where=known, initial=-np.inf)
    if not low < high:
        low, high = 0, 65535
    values[~known] = low
    values -= low
    values *= 255 / (high - low)
    return np.rint(values, out=values).clip(0, 255, out=values).astype(np.uint8)


def _to_srgb(image: Image.Image) -> Image.Image:
    profile = image.info.get("icc_profile")
    transform = _transform(profile, image.mode) if isinstance(profile, bytes) else None
    return transform.apply(image) if transform else image


@lru_cache(maxsize=16)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    with suppress(OSError, ImageCms.PyCMSError):  # Viewers ignore a profile that is broken or does not fit.
        source = ImageCms.ImageCmsProfile(BytesIO(profile))
        if not ImageCms.getProfileDescription(source).startswith("sRGB"):
            # Without the library's one-pixel cache, threads can share the transform.
            flags = ImageCms.Flags.NOCACHE
            return ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB", flags=flags)
    return None


def _check_pixels(size: tuple[int, int]) -> None:
    if size[0] * size[1] > MAX_PIXELS:
        raise Image.DecompressionBombError
    if not size[0] * size[1]:
        raise ValueError("it has no pixels")


@contextmanager
def _explaining(name: str) -> Iterator[None]:
    try:
        yield
    except Image.DecompressionBombError as error:
        raise ImageError(f"Cannot read {name}: it is over {MAX_PIXELS // 10**6} megapixels.") from error
    except UnidentifiedImageError as error:
        raise ImageError(f"Cannot read {name}: it is corrupt, or not an image.") from error
    except Exception as error:  # Decoders raise many kinds for a damaged file.
        raise ImageError(f"Cannot read {name}: {brief(error)}.") from error
