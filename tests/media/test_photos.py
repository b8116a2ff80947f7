import io
import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps, TiffImagePlugin

from tests.support.label_files import picture, save
from tfdefect.errors import UserError
from tfdefect.limits import MAX_PHOTO_BYTES
from tfdefect.media.photos import count_pages, decode_photo, read_header, read_photo


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_exif_orientation_comes_out_as_pillow_shows_it(tmp_path, suffix, orientation):
    path = save(tmp_path / f"a.{suffix}", orientation=orientation)
    with Image.open(io.BytesIO(path.read_bytes())) as image:
        shown = np.asarray(ImageOps.exif_transpose(image))
    np.testing.assert_allclose(read_photo(path).astype(int), shown, atol=1)
    assert read_header(path)[:2] == ((80, 100) if orientation > 4 else (100, 80))


@pytest.mark.parametrize(
    ("mode", "colour", "kind", "expected"),
    [
        ("L", 90, "JPEG", (90, 90, 90)),
        ("CMYK", (255, 0, 128, 0), "JPEG", (0, 255, 127)),
        ("CMYK", (255, 0, 128, 0), "TIFF", (0, 255, 127)),
        ("RGBA", (10, 200, 30, 128), "PNG", (10, 200, 30)),
        ("LA", (90, 128), "PNG", (90, 90, 90)),
        ("P", (51, 102, 204), "PNG", (51, 102, 204)),
        ("1", 1, "PNG", (255, 255, 255)),
        ("I;16", 0x4080, "PNG", (64, 64, 64)),
        ("I;16", 0x4080, "TIFF", (64, 64, 64)),
        ("RGB", (10, 200, 30), "BMP", (10, 200, 30)),
    ],
)
def test_colour_modes_become_8_bit_rgb_whatever_the_suffix(tmp_path, mode, colour, kind, expected):
    path = tmp_path / "塔 1.2.JPG"
    Image.new(mode, (16, 8), colour).save(path, kind)
    pixels = read_photo(path)
    assert (pixels.shape, pixels.dtype) == ((8, 16, 3), np.uint8)
    np.testing.assert_allclose(pixels[4, 4].astype(int), expected, atol=2)


def test_an_mpo_gives_its_first_picture(tmp_path):
    first, preview = Image.new("RGB", (32, 16), (200, 0, 0)), Image.new("RGB", (8, 8))
    first.save(tmp_path / "DJI.JPG", "MPO", save_all=True, append_images=[preview])
    np.testing.assert_allclose(read_photo(tmp_path / "DJI.JPG").astype(int), np.asarray(first), atol=2)


def test_real_drone_photos(shared_data):
    path = min(path for path in (shared_data / "drone").iterdir() if path.suffix.lower() == ".jpg")
    assert read_header(path)[:2] == (4000, 2250)
    assert read_photo(path, min_size=256).shape == (282, 500, 3)
    assert count_pages(path) == 1


DAMAGE = {
    "cut": lambda data: data[: len(data) // 2],
    "cut and closed": lambda data: data[: len(data) // 2] + data[-2:],
    "zero-filled": lambda data: data[: len(data) // 2].ljust(len(data), b"\0"),
    "holed": lambda data: data[: len(data) // 2] + data[-len(data) // 4 :],
    "header only": lambda data: data[:30],
    "empty": lambda data: b"",
}


@pytest.mark.parametrize("suffix", ["jpg", "png"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_photo_is_named_and_never_painted_grey(tmp_path, suffix, damage):
    data = save(tmp_path / f"a.{suffix}", picture(size=(320, 240))).read_bytes()
    with pytest.raises(UserError, match=r"^tower 7: "):
        decode_photo(DAMAGE[damage](data), "tower 7")


def test_a_few_padding_bytes_and_a_broken_exif_block_are_harmless(tmp_path):
    data = save(tmp_path / "a.jpg").read_bytes()
    expected = decode_photo(data, "a")
    np.testing.assert_array_equal(decode_photo(data[:-2] + bytes(8) + data[-2:] + b"trailer", "a"), expected)
    np.testing.assert_array_equal(read_photo(save(tmp_path / "b.jpg", exif=b"Exif\0\0nonsense")), expected)


def png_claiming(width, height):
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)) + chunk(b"IDAT")
    )


@pytest.mark.filterwarnings("error")
def test_150_megapixels_are_within_the_limit(tmp_path):
    (tmp_path / "a.png").write_bytes(png_claiming(15_000, 10_000))
    assert read_header(tmp_path / "a.png")[:2] == (15_000, 10_000)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [15_000, 100_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    with pytest.raises(UserError, match="limit of 200 megapixels"):
        decode_photo(png_claiming(side, side), "a.png")


@pytest.mark.parametrize("function", [read_photo, read_header])
def test_an_oversized_or_absent_file_is_named(tmp_path, function):
    with pytest.raises(UserError, match=r"a\.jpg: No such file"):
        function(tmp_path / "a.jpg")
    with (tmp_path / "a.jpg").open("wb") as file:
        file.truncate(2 * MAX_PHOTO_BYTES)
    with pytest.raises(UserError, match=r"a\.jpg: 2,048 MiB is above the limit"):
        function(tmp_path / "a.jpg")


def with_unused_scan_parameters(data):
    spectrum_end = data.index(b"\xff\xda") + 12
    return data[:spectrum_end] + b"\0" + data[spectrum_end + 1 :]


QUIRKS = {
    "padded": lambda data: data[:-2] + bytes(32) + data[-2:],
    "stray bytes": lambda data: data.replace(b"\xff\xdb", b"\0\0\xff\xdb", 1),
    "scan parameters": with_unused_scan_parameters,
}


@pytest.mark.parametrize("quirk", QUIRKS)
def test_a_jpegs_quirk_is_accepted_and_hides_no_damage(tmp_path, quirk):
    data = save(tmp_path / "a.jpg", picture(size=(320, 240))).read_bytes()
    odd = QUIRKS[quirk](data)
    np.testing.assert_array_equal(decode_photo(odd, "a"), decode_photo(data, "a"))
    wiped = odd[: len(odd) // 2] + bytes(10 * len(odd)) + odd[-2:]
    for damaged in (wiped, *(damage(odd) for damage in DAMAGE.values())):
        with pytest.raises(UserError):
            decode_photo(damaged, "a")


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("channels", [1, 3])
def test_12_bit_data_in_a_16_bit_file_is_refused(suffix, channels):
    def file(value):
        return cv2.imencode(suffix, np.full((8, 8, channels), value, np.uint16))[1].tobytes()

    assert decode_photo(file(4096), "a").max() == 16
    with pytest.raises(UserError, match=r"^a: its 16-bit values lie in so narrow a band"):
        decode_photo(file(4095), "a")


def test_a_raw_files_preview_is_not_taken_for_the_photo(tmp_path):
    with pytest.raises(UserError, match=r"a\.tif: a raw file"):
        read_photo(save(tmp_path / "a.tif", tiffinfo={50706: b"\1\4\0\0"}))


ENCODINGS = [
    ("PNG", {}),
    ("WEBP", {}),
    ("WEBP", {"lossless": True}),
    ("BMP", {}),
    ("TIFF", {}),
    ("TIFF", {"tiffinfo": {274: 3}}),
    *(("TIFF", {"compression": name}) for name in ("tiff_lzw", "tiff_adobe_deflate")),
]


def encode(pixels, kind, **options):
    Image.fromarray(pixels).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


@pytest.mark.parametrize(("kind", "options"), ENCODINGS)
def test_zeros_from_an_interrupted_copy_are_never_taken_for_pixels(kind, options):
    rng = np.random.default_rng(0)
    data = encode(picture(size=(160, 120)) // 2 + rng.integers(1, 60, (120, 160, 3), np.uint8), kind, **options)
    for start in [len(data) // 2, *rng.integers(len(data) // 5, len(data) * 4 // 5, 10)]:
        for end in (len(data), start + len(data) // 8):
            with pytest.raises(UserError, match=r"^a: "):
                decode_photo(data[:start] + bytes(end - start) + data[end:], "a")


@pytest.mark.parametrize(("kind", "options"), ENCODINGS)
def test_black_borders_and_padding_are_no_damage(kind, options):
    letterboxed = np.pad(picture(size=(160, 60)), [(40, 100), (0, 0), (0, 0)])
    slanted = np.asarray(Image.fromarray(letterboxed).rotate(4))
    for pixels in (letterboxed, slanted, np.zeros((600, 800, 3), np.uint8)):
        decoded = decode_photo(encode(pixels, kind, **options) + bytes(100), "a")
        assert np.abs((decoded[::-1, ::-1] if "tiffinfo" in options else decoded).astype(int) - pixels).mean() < 3


@pytest.mark.parametrize(("suffix", "channels"), [(".tif", 1), (".png", 1), (".tif", 3)])
@pytest.mark.parametrize(("low", "span"), [(29200, 230), (7440, 220), (25000, 9000)])
def test_radiometric_values_are_refused_with_the_cause_despite_borders_and_hot_pixels(suffix, channels, low, span):
    values = np.random.default_rng(0).integers(low, low + span, (60, 80, 1), np.uint16).repeat(channels, 2)
    values[:4], values[-4:], values[8, 8] = 0, 65535, 60_000
    with pytest.raises(UserError, match="so narrow a band"):
        decode_photo(cv2.imencode(suffix, values)[1].tobytes(), "a")


def test_16_bit_photos_that_lose_little_are_read():
    misty = picture() // 20 + 150
    for values in (picture().astype(np.uint16) * 256 + picture(1), misty.astype(np.uint16) * 257):
        np.testing.assert_array_equal(
            decode_photo(cv2.imencode(".tif", values[..., ::-1])[1].tobytes(), "a"), values >> 8
        )


def test_floating_point_samples_are_not_called_damaged():
    with pytest.raises(UserError, match=r"^a: its signed or 32-bit samples"):
        decode_photo(encode(np.full((8, 8), 21.5, np.float32), "TIFF"), "a")


@pytest.mark.parametrize("suffix", ["tif", "webp", "png", "mpo"])
def test_pages_are_counted(tmp_path, suffix):
    pages = 2 if suffix == "mpo" else 3  # Pillow 11.0 writes a broken index for more
    others = [Image.fromarray(picture(seed)) for seed in range(1, pages)]
    assert count_pages(save(tmp_path / f"a.{suffix}", save_all=True, append_images=others)) == pages
    assert count_pages(save(tmp_path / f"b.{suffix}")) == 1


def test_previews_are_not_pages(tmp_path):
    preview = Image.fromarray(picture(size=(10, 8)))
    mpo = save(tmp_path / "a.mpo", save_all=True, append_images=[preview])
    assert count_pages(mpo) == 1
    mpo.write_bytes(mpo.read_bytes().rpartition(b"\xff\xd8")[0])  # as an editor leaves it
    assert count_pages(mpo) == 1
    with TiffImagePlugin.AppendingTiffWriter(save(tmp_path / "a.tif")) as tiff:
        preview.save(tiff, "TIFF", tiffinfo={254: 1})
        tiff.newFrame()
    assert count_pages(tmp_path / "a.tif") == 1
