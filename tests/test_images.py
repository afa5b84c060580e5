import struct
import zlib
from io import BytesIO

import numpy as np
import pytest
from PIL import Image, ImageCms

import zoo
from support import SHARED, serving
from zoo import samples
from zoo.folders import IMAGE_SUFFIXES, images_in
from zoo.sources import Source

FORMATS = sorted((SHARED / "data/image_formats").glob("*")) if SHARED else []


def read(image, **settings):
    return np.asarray(Source.of(image).picture(**settings).image)


def distance(first, second):
    assert first.shape == second.shape
    return np.abs(first.astype(float) - second).mean()


def encoded(image, format, **settings):
    image.save(buffer := BytesIO(), format, **settings)
    return buffer.getvalue()


def png(width, height, depth, colour_type, rows=b""):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0)
    return (
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", header)
        + chunk(b"IDAT", zlib.compress(rows))
        + chunk(b"IEND", b"")
    )


@pytest.fixture
def formats(shared):
    return shared / "data/image_formats"


@pytest.mark.parametrize(
    "path", [p for p in FORMATS if p.suffix not in (".md", ".mp4")], ids=lambda p: p.name
)
def test_everyday_files_read_alike_as_path_bytes_and_image(path):
    assert path.suffix in IMAGE_SUFFIXES
    pixels = read(path)
    assert pixels.dtype == np.uint8 and pixels.shape[2] == 3
    assert distance(pixels, read(path.read_bytes())) == 0
    assert distance(pixels, read(Image.open(path))) == 0
    assert Source.of(path).picture(resolution=40).size == pixels.shape[1::-1]


@pytest.mark.parametrize("number", range(2, 9))
def test_portraits_are_upright(formats, number):
    assert distance(read(formats / f"Portrait_{number}.jpg"), read(formats / "Portrait_1.jpg")) < 3


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
@pytest.mark.parametrize(("orientation", "turn"), [(3, "ROTATE_180"), (5, "TRANSPOSE"), (6, "ROTATE_90")])
def test_orientation_is_applied_once(format, orientation, turn):
    upright, exif = Image.open(samples.COFFEE).resize((150, 100)), Image.Exif()
    exif[0x0112] = orientation
    content = encoded(upright.transpose(Image.Transpose[turn]), format, exif=exif.tobytes())
    assert distance(read(content), np.asarray(upright)) < 8
    assert distance(read(Image.open(BytesIO(content))), np.asarray(upright)) < 8
    assert Source.of(content).picture(resolution=20).size == upright.size


@pytest.mark.parametrize(
    "name", ["hopper.jpg", "hopper.gif", "hopper.bmp", "hopper.avif", "hopper_orientation_6.webp"]
)
def test_one_portrait_in_several_formats(formats, name):
    assert distance(read(formats / name), read(formats / "hopper.png")) < 10


def test_container_rotation(formats):
    assert read(formats / "arrow.heic").shape == (4032, 3024, 3)
    assert read(formats / "rot1mir0.avif").shape == (427, 640, 3)


@pytest.mark.parametrize("name", ["hopper_16bit.pgm", "L_16__128x128.png", "16bit.cropped.tif"])
def test_sixteen_bit_grey_is_stretched(formats, name):
    pixels = read(formats / name)
    assert (pixels.min(), pixels.max()) == (0, 255) and pixels.mean() < 200


def test_sixteen_bit_colour_is_stretched_from_all_its_bits():
    original = np.asarray(Image.open(samples.COFFEE))
    deep = original.astype(np.uint16) * 4 + 100
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in deep)
    assert distance(read(png(600, 400, 16, 2, rows)), original) < 0.01
    assert distance(read(deep), original) < 0.01


def test_cmyk(formats):
    pixels = read(formats / "pil_sample_cmyk.jpg").reshape(-1, 3).astype(int)
    assert np.median(pixels) < 60 and (pixels[:, 0] - pixels[:, 1]).max() > 120  # Red on black.
    coffee = Image.open(samples.COFFEE)
    assert distance(read(encoded(coffee.convert("CMYK"), "JPEG", quality=95)), np.asarray(coffee)) < 3


@pytest.mark.parametrize("name", ["pil123p.png", "pil123rgba.png", "transparent.webp", "transparency.avif"])
def test_transparency_is_white(formats, name):
    hidden = np.asarray(Image.open(formats / name).convert("RGBA"))[..., 3] == 0
    assert hidden.any() and (read(formats / name)[hidden] == 255).all()


@pytest.mark.parametrize("format", ["GIF", "TIFF", "WEBP", "PNG"])
def test_only_the_first_frame_is_read(format):
    red, blue = (Image.new("RGB", (16, 16), colour) for colour in ("red", "blue"))
    assert distance(read(encoded(red, format, save_all=True, append_images=[blue])), np.asarray(red)) < 3


def test_a_colour_profile_is_applied_unless_raw():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    # The same profile under another name, with its red and blue primaries exchanged.
    swapped = profile.replace(b"rXYZ", b"____").replace(b"bXYZ", b"rXYZ").replace(b"____", b"bXYZ")
    swapped = swapped.replace("sRGB".encode("utf-16-be"), "sBGR".encode("utf-16-be"))
    content = encoded(Image.new("RGB", (8, 8), "red"), "PNG", icc_profile=swapped)
    assert distance(read(content)[0, 0], np.array([0, 0, 255])) < 2
    assert read(content, colour_profile=False)[0, 0].tolist() == [255, 0, 0]
    assert read(encoded(Image.new("RGB", (8, 8), "red"), "PNG", icc_profile=b"junk"))[0, 0].tolist() == [
        255,
        0,
        0,
    ]


def test_arrays():
    pixels = np.asarray(Image.open(samples.COFFEE))
    opaque = np.dstack([pixels, np.full(pixels.shape[:2], 255, np.uint8)])
    for array in (
        pixels / 255,
        pixels / 255 * 1.001,
        pixels.astype(np.float32),
        pixels.astype(int),
        opaque,
        opaque / 255,
    ):
        assert distance(read(array), pixels) == 0
    assert distance(read(pixels[:, ::-1]), pixels[:, ::-1]) == 0
    assert distance(read(pixels[..., 0])[..., 2], pixels[..., 0]) == 0
    with pytest.raises(zoo.ImageError, match=r"\(3, 400, 600\).*height, width, 3"):
        read(pixels.transpose(2, 0, 1))
    with pytest.raises(zoo.ImageError, match="no pixels"):
        read(pixels[:0])


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [17_400, 90_000])
def test_a_huge_image_is_refused_from_its_header(side):
    with pytest.raises(zoo.ImageError, match="over 300 megapixels"):
        read(png(side, side, 8, 2))


def test_an_image_over_pillows_own_limit_is_read():
    content = encoded(Image.new("L", (16_000, 12_000), 80), "JPEG")
    assert Source.of(content).picture(resolution=768).size == (16_000, 12_000)


@pytest.mark.parametrize("content", [b"", b"<html>", samples.COFFEE.read_bytes()[:9000]], ids=len)
def test_a_damaged_file_is_named(tmp_path, content):
    (tmp_path / "bad.jpg").write_bytes(content)
    with pytest.raises(zoo.ImageError, match=r"bad\.jpg.*(corrupt|truncated)"):
        read(tmp_path / "bad.jpg")


def test_urls():
    pages = {"/caf%C3%A9%20cup.jpg": (200, {}, samples.COFFEE.read_bytes())}
    pages["/huge"] = 200, {"Content-Length": 3 * 10**9}, b""
    with serving(lambda path: pages.get(path, (404, {}, b""))) as (url, _):
        assert distance(read(f"{url}/café cup.jpg"), read(samples.COFFEE)) == 0
        pages["/cut"] = 200, {"Content-Length": 99}, b"start"
        with pytest.raises(zoo.ImageError, match="broke off"):
            read(f"{url}/cut")
        with pytest.raises(zoo.ImageError, match="HTTP 404"):
            read(f"{url}/other.jpg")
        with pytest.raises(zoo.ImageError, match="limit of 2 GB"):
            read(f"{url}/huge")
    with pytest.raises(zoo.ImageError, match="refused"):
        read(f"{url}/gone.jpg")


def test_folders_are_searched_in_natural_order(tmp_path):
    for name in ("10.JPG", "2.png", "notes.txt", "._2.png", ".git/1.png", "sub/1.heic"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    found = images_in(tmp_path, pytest.fail)
    assert [path.relative_to(tmp_path).as_posix() for path in found] == ["2.png", "10.JPG", "sub/1.heic"]
