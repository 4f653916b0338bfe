import html
import shutil
import wave
from pathlib import Path

import av
import httpx
import numpy as np
import pytest
from gradio_client import handle_file
from gradio_client.exceptions import AppError, ValidationError
from PIL import Image

from ft2tf import FT2TFError
from ft2tf.demo import limits, videos
from ft2tf.demo.checks import UNEXPECTED_ERROR_MESSAGE, describe_error
from ft2tf.demo.storage import get_storage_directory
from ft2tf.media.audio import read_audio
from ft2tf.media.output import AI_NOTICE
from ft2tf.media.video import read_frames

CORNER = np.s_[..., -20:, -70:, :]


def load_frames(video):
    return np.stack(list(read_frames(video))).astype(float)


def request_video(client, face, text="Hi.", **options):
    return client.predict(text=text, face=handle_file(face), api_name="/speak", **options)


def test_a_text_and_a_face_give_the_pipelines_video_with_a_label(client, pipe, photo):
    video, subtitles = request_video(client, photo, "Ma, pa.")
    actual, expected = load_frames(video), pipe("Ma, pa.", face=photo).frames
    assert actual.shape == expected.shape
    assert np.abs(actual - expected)[:, :-30].mean() < 4
    assert (np.abs(actual - expected)[CORNER].max(axis=(1, 2, 3)) > 120).all()
    assert np.abs(read_audio(video)).max() > 0.1
    assert "Ma, pa." in Path(subtitles).read_text()
    with av.open(video) as container:
        assert container.metadata["comment"] == AI_NOTICE


def test_the_settings_reach_the_pipeline(client, pipe, photo):
    video, _ = request_video(client, photo, "Ma, pa.", voice="silent", emotion="happy", speed=2)
    actual = load_frames(video)
    happy, sad = (pipe("Ma, pa.", face=photo, voice=None, emotion=name, speed=2).frames for name in ("happy", "sad"))
    assert np.square(actual - happy).mean() < np.square(actual - sad).mean()
    with av.open(video) as container:
        assert not container.streams.audio


def test_a_gif_is_made_on_request_and_only_of_ones_own_video(create_client, photo):
    owner, other_client = create_client(), create_client()
    video, _ = request_video(owner, photo)
    assert not list(get_storage_directory().glob("*/*.gif"))
    with Image.open(owner.predict(api_name="/gif")) as gif:
        assert gif.n_frames == len(load_frames(video))
        assert np.abs(np.array(gif.convert("RGB")) - load_frames(video)[0])[CORNER].mean() < 12
    with pytest.raises(AppError, match="Generate one first"):
        other_client.predict(api_name="/gif")


def test_a_recording_sets_the_duration_and_the_audio(client, photo, speech_clip):
    video, _ = request_video(
        client, photo, speech_clip.with_suffix(".txt").read_text(), recording=handle_file(speech_clip), speed=2
    )
    assert len(load_frames(video)) == pytest.approx(len(load_frames(speech_clip)), abs=2)
    assert np.corrcoef(read_audio(video)[:16000], read_audio(speech_clip)[:16000])[0, 1] > 0.9


@pytest.mark.parametrize("name", ["rotated.jpg", "phone.heic", "16_bit.png"])
def test_an_image_arrives_unconverted(client, photo, tmp_path, name):
    upright, path = Image.open(photo).convert("L"), tmp_path / name
    if name == "rotated.jpg":
        exif = Image.Exif()
        exif[0x0112] = 6
        upright.rotate(90, expand=True).save(path, exif=exif)
    else:
        (Image.fromarray(np.array(upright, np.uint16) * 257) if name == "16_bit.png" else upright).save(path)
    video, _ = request_video(client, path, voice="silent")
    assert np.abs(load_frames(video)[0, ..., 1] - np.array(upright)).mean() < 10


def test_eight_concurrent_clients_each_get_their_own_video(create_client, photo, tmp_path):
    jobs = []
    for index in range(8):
        image, path = Image.open(photo), tmp_path / str(index) / "me.png"  # one name for all
        image.paste((30 * index,) * 3, (0, 0, 24, 24))
        path.parent.mkdir()
        image.save(path)
        jobs.append({"text": f"{index}.", "face": handle_file(path), "voice": "silent", "api_name": "/speak"})
    clients = [create_client() for _ in jobs]
    for index, job in enumerate([client.submit(**job) for client, job in zip(clients, jobs, strict=True)]):
        video, subtitles = job.result()
        assert load_frames(video)[:, 2:12, 2:12].mean() == pytest.approx(30 * index, abs=4)
        assert Path(subtitles).read_text().splitlines()[2] == f"{index}."


def test_a_clip_is_compared_with_its_regenerated_video(client, speech_clip):
    transcript = speech_clip.with_suffix(".txt").read_text() + " <>"
    video, words, metrics, *images, report = client.predict(
        clip=handle_file(speech_clip), text=transcript, api_name="/compare"
    )
    assert load_frames(video).shape[1:3] == (300, 512)
    assert words == transcript
    model, frozen = (row["Lip-gap correlation"] for row in metrics)
    assert model > 0.6 > frozen
    assert f"{model:.3f}" in report
    assert html.escape(transcript) in report
    assert len({Path(image).read_bytes() for image in images}) == 3


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"text": " "}, "Type a sentence"),
        ({"text": "a" * (limits.MAX_CHARACTERS + 1)}, "Shorten it"),
        ({"face": None}, "Upload or record a photo"),
        ({"voice": "en_GB-cori-high"}, "not in the list"),
        ({"voice": ["silent"]}, "Choose a voice"),
        ({"emotion": "smug"}, "not in the list"),
        ({"speed": 9}, "2"),
        ({"background": "photo.jpg"}, "not in the list"),
        ({"text": "<speak><voice name='en_GB-cori-high'>Hi.</voice></speak>", "ssml": True}, "This demo's voices"),
    ],
)
def test_invalid_input_gives_a_message(client, photo, overrides, message):
    with pytest.raises(AppError, match=message):
        client.predict(**{"text": "Hi.", "face": handle_file(photo)} | overrides, api_name="/speak")


def test_an_error_names_the_visitors_file_and_no_server_path(client, tmp_path):
    Image.new("RGB", (64, 64)).save(tmp_path / "wall.png")
    with pytest.raises(AppError, match=r"^No face found in wall\.png\. "):
        request_video(client, tmp_path / "wall.png")


def test_long_recordings_and_long_videos_are_rejected(client, photo, tmp_path, monkeypatch):
    with wave.open(str(tmp_path / "long.wav"), "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(bytes(2 * 8000 * (limits.MAX_RECORDING_SECONDS + 1)))
    with pytest.raises(AppError, match="Use a shorter one"):
        request_video(client, photo, recording=handle_file(tmp_path / "long.wav"))
    monkeypatch.setattr(videos, "MAX_VIDEO_SECONDS", 1)
    with pytest.raises(AppError, match="Shorten the text"):
        request_video(client, photo, "999999999", voice="silent")
    monkeypatch.setattr(videos, "MAX_PRORES_SECONDS", 0.1)
    with pytest.raises(AppError, match="Choose WebM"):
        request_video(client, photo, voice="silent", container="mov", background="transparent")


def test_only_uploads_are_read(client, address, photo, study_directory):
    shutil.copy(photo, unshared := study_directory / "unshared.jpg")
    for path in (unshared, study_directory / "alpha" / "one.mp4"):
        assert httpx.get(f"{address}gradio_api/file={path}").status_code == 403
    file_data = {"path": str(unshared), "meta": {"_type": "gradio.FileData"}}
    call = f"{address}gradio_api/call/speak"
    event = httpx.post(call, json={"data": ["Hi.", file_data, "silent", "auto", 1, None]}).json()["event_id"]
    assert "event: error" in httpx.get(f"{call}/{event}", timeout=60).text
    with pytest.raises(ValidationError, match="does not fetch links"):
        request_video(client, f"{address}favicon.ico")


def test_the_server_is_private_and_bounded(address):
    config = httpx.get(f"{address}config").json()
    assert address.startswith("http://127.0.0.1:")
    assert not config["analytics_enabled"]
    assert config["max_file_size"] == limits.MAX_UPLOAD_MB * 2**20
    message = {"data": ["a" * limits.MAX_MESSAGE_BYTES]}
    assert httpx.post(f"{address}gradio_api/call/speak", json=message).status_code == 413
    assert set(httpx.get(f"{address}gradio_api/info").json()["named_endpoints"]) == {
        "/speak",
        "/gif",
        "/dub",
        "/compare",
    }


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (FT2TFError("Cannot load '/srv/models/voice.onnx' (1/2)."), "Cannot load 'voice.onnx' (1/2)."),
        (OSError("/srv/models is full"), UNEXPECTED_ERROR_MESSAGE),
    ],
)
def test_a_message_never_has_a_server_directory(address, error, expected):
    assert describe_error(error) == expected


def test_the_language_and_the_emotion_strength_reach_the_pipeline(client, pipe, photo):
    options = {"language": "de", "emotion": "happy", "emotion_strength": 0}
    video, _ = request_video(client, photo, "77", voice="silent", **options)
    actual, expected = load_frames(video), pipe("77", face=photo, voice=None, **options).frames
    assert len(actual) == len(expected) != len(pipe("77", face=photo, voice=None).frames)
    smiling = pipe("77", face=photo, voice=None, language="de", emotion="happy").frames
    assert np.square(actual - expected).mean() < np.square(actual - smiling).mean()


def test_the_output_options_reach_the_file_and_keep_the_label(client, photo, tmp_path):
    Image.new("RGB", (64, 64), "blue").save(wall := tmp_path / "wall.png")
    options = {"container": "webm", "size": "512x512", "fps": 30, "subtitle_format": "vtt"}
    video, subtitles = request_video(client, photo, background_image=handle_file(wall), **options)
    with av.open(video) as container:
        stream = container.streams.video[0]
        assert (stream.cctx.name, stream.width, stream.height, stream.guessed_rate) == ("vp9", 512, 512, 30)
    frames = load_frames(video)
    assert frames[:, :8, -8:].mean((0, 1, 2)) == pytest.approx([0, 0, 255], abs=10)
    assert (frames[CORNER].min(-1).max((1, 2)) > 200).all()  # the label's white letters
    assert Path(subtitles).read_text().startswith("WEBVTT")


def test_a_dub_has_the_new_speech_in_its_span_and_a_label_throughout(client, speech_clip, tmp_path):
    (subtitles := tmp_path / "new.srt").write_text("1\n00:00:00,700 --> 00:00:01,400\nBob.\n")
    inputs = {"video": handle_file(speech_clip), "api_name": "/dub"}
    video = client.predict(subtitles_file=handle_file(subtitles), start=0.6, **inputs)
    difference = np.abs(load_frames(video) - load_frames(speech_clip))
    assert (difference[CORNER].max(axis=(1, 2, 3)) > 120).all()
    assert difference[15:, :-30].max() > 2 * difference[:12, :-30].max()
    actual, original = read_audio(video), read_audio(speech_clip)
    assert np.corrcoef(actual[:8000], original[:8000])[0, 1] > 0.9
    assert abs(np.corrcoef(actual[11000:20000], original[11000:20000])[0, 1]) < 0.3
    with pytest.raises(AppError, match=r"The audio lasts \d\.\d\d s, but the span lasts"):
        client.predict(recording=handle_file(speech_clip), start=1, **inputs)
