import struct
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import av
import numpy as np
import pytest
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc
from PIL import Image

from ft2tf.errors import FT2TFError
from ft2tf.media.image import is_image
from ft2tf.media.video import FrameStore, read_frames


def make_timestamp_frames(times):
    """Frames whose gray level is 100 times the second at which they are shown."""
    return [np.full((32, 32, 3), round(100 * time), np.uint8) for time in times]


def read_timestamps(path):
    return np.array([frame.mean() / 100 for frame in read_frames(path)])


def set_codec_tags(**tags):
    def configure(stream):
        for name, value in tags.items():
            setattr(stream.cctx, name, value)

    return configure


@pytest.mark.parametrize(
    ("name", "codec", "fps"),
    [
        ("a.mp4", "libx264", Fraction(30000, 1001)),
        ("a.mov", "libx264", 60),
        ("a.avi", "libx264", 30),
        ("a.mpg", "mpeg2video", 25),
        ("a.ts", "libx264", 24),
        ("a.wmv", "wmv2", 30),
        ("a.ogv", "libvpx", 30),
        ("a.h264", "libx264", 30),
    ],
)
def test_any_frame_rate_plays_at_natural_speed(make_media, name, codec, fps):
    path = make_media(name, make_timestamp_frames(np.arange(round(2 * fps)) / float(fps)), codec=codec, fps=fps)
    assert not is_image(path)
    np.testing.assert_allclose(read_timestamps(path), np.arange(50) / 25, atol=0.04)


def test_a_browser_recording_with_no_duration_and_a_variable_rate_keeps_its_timing(make_media):
    times = np.array([0, 0.04, 0.08, 0.4, 0.44, 0.6])
    path = make_media("a.webm", make_timestamp_frames(times), codec="libvpx", times=times + 3, options={"live": "1"})
    np.testing.assert_allclose(read_timestamps(path), times.repeat([1, 1, 8, 1, 4, 1]), atol=0.02)


@pytest.mark.parametrize("rotation_count", [0, 1, 2, 3])
@pytest.mark.parametrize("mirrored", [False, True])
def test_rotation_and_mirroring_are_applied(make_media, quadrants, measure_color_error, rotation_count, mirrored):
    path = make_media(
        "a.mov", [quadrants], configure=lambda s: s.set_display_rotation(90 * rotation_count, hflip=mirrored)
    )
    expected = np.rot90(quadrants, rotation_count)[:, :: -1 if mirrored else 1]
    (frame,) = read_frames(path)
    assert frame.shape == expected.shape
    assert measure_color_error(frame, expected) <= 4


@pytest.mark.parametrize(("aspect", "shape"), [(Fraction(4, 3), (64, 128, 3)), (Fraction(1, 2), (128, 96, 3))])
def test_non_square_pixels_are_scaled_to_the_display_aspect_ratio(make_media, quadrants, aspect, shape):
    path = make_media("a.mp4", [quadrants], configure=set_codec_tags(sample_aspect_ratio=aspect))
    assert next(read_frames(path)).shape == shape


@pytest.mark.parametrize(("stored", "shape"), [((33, 47), (32, 46)), ((100, 3840), (50, 1920))])
def test_sides_are_even_and_bounded(make_media, stored, shape):
    path = make_media("a.mkv", [np.zeros((*stored, 3), np.uint8)], pix_fmt="yuv444p")
    assert next(read_frames(path)).shape == (*shape, 3)


def test_a_change_of_size_and_timestamps_mid_stream_loses_no_frame(make_media, quadrants):
    path = make_media("a.ts", [quadrants] * 50)
    path.write_bytes(path.read_bytes() + make_media("b.ts", [quadrants[::2, ::2]] * 50).read_bytes())
    assert [frame.shape for frame in read_frames(path)] == [quadrants.shape] * 100


@pytest.mark.parametrize(
    ("matrix", "tag", "zoom"),
    [(Colorspace.ITU709, 1, 1), (Colorspace.ITU601, 6, 12), (Colorspace.ITU601, 2, 1), (Colorspace.ITU709, 2, 12)],
    ids=["709", "601 in HD", "untagged SD", "untagged HD"],
)
@pytest.mark.parametrize("levels", [ColorRange.MPEG, ColorRange.JPEG])
@pytest.mark.parametrize("pix_fmt", ["yuv420p", "yuv420p10le"])
def test_matrix_range_and_depth_are_applied(
    make_media, quadrants, measure_color_error, matrix, tag, zoom, levels, pix_fmt
):
    rgb = av.VideoFrame.from_ndarray(quadrants.repeat(zoom, 0).repeat(zoom, 1))
    yuv = rgb.reformat(format=pix_fmt, dst_colorspace=matrix, dst_color_range=levels)
    path = make_media(
        "a.mkv", [yuv], codec="ffv1", pix_fmt=pix_fmt, configure=set_codec_tags(colorspace=tag, color_range=levels)
    )
    assert measure_color_error(next(read_frames(path)), quadrants) <= 2


def encode_pq(nits):
    power = (nits / 10_000) ** (2610 / 16384)
    return ((3424 / 4096 + 2413 / 128 * power) / (1 + 2392 / 128 * power)) ** (2523 / 32)


def encode_hlg(nits):
    scene = nits / 1000 * (nits / 1000 @ [0.2627, 0.678, 0.0593])[..., None] ** (-1 / 6)
    return np.where(scene < 1 / 12, np.sqrt(3 * scene), 0.178833 * np.log(abs(12 * scene - 0.284669)) + 0.559911)


@pytest.mark.parametrize(("transfer", "curve"), [(ColorTrc.SMPTE2084, encode_pq), (ColorTrc.ARIB_STD_B67, encode_hlg)])
def test_hdr_is_tone_mapped_to_srgb(make_media, quadrants, measure_color_error, transfer, curve):
    to_bt2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
    signal = curve(203 * (quadrants / 255) ** 2.2 @ to_bt2020.T)
    rgb = av.VideoFrame.from_ndarray((signal * 65535).astype(np.uint16), "rgb48le")
    yuv = rgb.reformat(format="yuv420p10le", dst_colorspace=Colorspace.BT2020, dst_color_range=ColorRange.MPEG)
    tags = set_codec_tags(colorspace=9, color_trc=transfer, color_primaries=ColorPrimaries.BT2020)
    path = make_media("a.mkv", [yuv], codec="ffv1", pix_fmt="yuv420p10le", configure=tags)
    assert measure_color_error(next(read_frames(path)), quadrants) <= 4


@pytest.mark.parametrize("suffix", ["gif", "png", "webp"])
def test_animations_keep_their_timing_and_are_composited_on_white(tmp_path, suffix):
    images = [Image.new("RGBA", (32, 32), (0, 255, 0, 0)) for _ in range(3)]
    for image, level in zip(images, (0, 100, 200), strict=True):
        image.paste((level, level, level, 255), (0, 0, 16, 32))
    path = tmp_path / f"a.{suffix}"
    images[0].save(path, save_all=True, append_images=images[1:], duration=[80, 200, 120], loop=0, lossless=True)
    frames = np.stack(list(read_frames(path)))
    assert frames[:, 8, 8, 0].tolist() == [0] * 2 + [100] * 5 + [200] * 3
    assert (frames[:, :, 16:] == 255).all()


def test_a_repeated_frame_is_not_changed_by_drawing_on_the_last(make_media, quadrants):
    for frame in read_frames(make_media("a.mp4", [quadrants] * 2, fps=5)):
        assert frame.any()
        frame[:] = 0


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("truncated.mp4", {}),
        ("truncated.mp4", {"movflags": "faststart"}),
        ("truncated.mkv", {}),
        ("truncated.avi", {}),
        ("truncated.flv", {}),
    ],
)
def test_a_truncated_video_is_rejected_before_its_first_frame(make_media, name, options):
    noise = np.random.default_rng(0).integers(256, size=(50, 32, 32, 3), dtype=np.uint8)
    path = make_media(name, noise, options=options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(FT2TFError, match=r"truncated\..*damaged"):
        next(read_frames(path))


@pytest.mark.parametrize("options", [{}, {"live": "1"}], ids=["header duration", "no header duration"])
def test_an_overlong_video_is_rejected_before_its_first_frame(make_media, quadrants, options):
    path = make_media("a.mkv", [quadrants] * 3, times=[0, 1, 31 * 60], options=options)
    with pytest.raises(FT2TFError, match="limit of 30 minutes"):
        next(read_frames(path))


def test_an_oversized_video_is_rejected(tmp_path):
    path = tmp_path / "a.gif"
    Image.new("L", (8, 8)).save(path, save_all=True, append_images=[Image.new("L", (8, 8), 255)])
    gif = path.read_bytes()
    path.write_bytes(gif[:6] + struct.pack("<HH", 9000, 9000) + gif[10:])
    with pytest.raises(FT2TFError, match="limit of 40 megapixels"):
        next(read_frames(path))


def test_an_audio_file_is_not_a_video(make_media):
    with pytest.raises(FT2TFError, match="no video stream"):
        next(read_frames(make_media("a.m4a", audio=np.zeros((1, 4800)))))


def test_the_store_returns_frames_in_any_order_on_any_thread(quadrants, monkeypatch):
    monkeypatch.setattr("ft2tf.media.video.MAX_RAW_BYTES", 2 * quadrants.nbytes)
    frames = [quadrants + shift for shift in range(0, 30, 5)]
    store = FrameStore()
    for frame in frames:
        store.append(frame)
    order = np.random.default_rng(0).integers(-len(store), len(store), 300)
    with ThreadPoolExecutor(4) as pool:
        for index, frame in zip(order, pool.map(store.__getitem__, order), strict=True):
            assert np.abs(frame.astype(int) - frames[index]).mean() < 1.5
    assert [np.array_equal(*pair) for pair in zip(store, frames, strict=True)] == [True] * 2 + [False] * 4
