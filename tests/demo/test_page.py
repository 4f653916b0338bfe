import csv
import re
import shutil
import threading
import wave
from urllib.parse import urlsplit

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from ft2tf.demo import compare
from ft2tf.demo.example_clips import GRID_CLIP
from ft2tf.media.audio import read_audio
from ft2tf.media.clip import Clip

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
TIMEOUT_MS = 60_000
FAKE_DEVICES = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not on the PATH")
expect.set_options(timeout=TIMEOUT_MS)


@pytest.fixture(scope="module")
def browser(photo, speech_clip, tmp_path_factory):
    """Its webcam shows `photo`, and its microphone plays `speech_clip`."""
    webcam = tmp_path_factory.mktemp("webcam") / "still.mjpeg"
    webcam.write_bytes(photo.read_bytes() * 2)
    microphone = write_wav(webcam.with_name("speech.wav"), read_audio(speech_clip))
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", *FAKE_DEVICES, f"--use-file-for-fake-video-capture={webcam}"]
        flags.append(f"--use-file-for-fake-audio-capture={microphone}")
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=flags)


@pytest.fixture
def page(browser, address):
    """At a phone's width. A script error, or a request to another host, fails the test."""
    errors = []
    page = browser.new_page(viewport={"width": 390, "height": 800})
    page.set_default_timeout(TIMEOUT_MS)
    page.on("pageerror", errors.append)
    page.route(
        lambda url: urlsplit(url).hostname != "127.0.0.1",
        lambda route: (errors.append(route.request.url), route.abort()),
    )
    page.goto(address)
    page.locator("#speak-face-picker img").wait_for()
    yield page
    width = page.evaluate("document.documentElement.scrollWidth")
    page.close()
    assert width <= 390
    assert errors == []


def write_wav(path, samples):
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, 16_000, 0, "NONE", ""))
        file.writeframes((samples * 32_767).astype("<i2").tobytes())
    return path


def upload_file(page, field, path):
    with page.expect_file_chooser() as chooser:
        page.locator(f"#{field}-picker").get_by_role("button", name="Upload").click()
    chooser.value.set_files(path)


def expect_preview_width(page, field, width):
    expect(page.locator(f"#{field}-picker img")).to_have_js_property("naturalWidth", width)


def expect_message(page, field, text):
    expect(page.locator(f"#{field}-message")).to_contain_text(text)
    expect(page.locator(".toast-body")).to_have_count(0)


def download_file(page, button):
    """Return the file's name and its first bytes."""
    with page.expect_download() as download:
        click_button(page, button)
    return download.value.suggested_filename, download.value.path().read_bytes()[:64]


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def wait_for_playback(page, element_id):
    """Wait until the video autoplays and has decoded frames and audio, and return its size."""
    video = page.locator(f"#{element_id} video")
    page.wait_for_function(
        "v => v.currentTime > 0.3 && v.webkitVideoDecodedByteCount && v.webkitAudioDecodedByteCount && !v.muted",
        arg=video.element_handle(),
    )
    expect(video).to_be_in_viewport()
    return tuple(video.evaluate("v => [v.videoWidth, v.videoHeight]"))


def test_one_click_plays_the_example(page):
    click_button(page, "Generate")
    assert wait_for_playback(page, "video") == (512, 600)


def test_generate_waits_for_a_slow_upload_and_gives_three_downloads(page, photo, tmp_path):
    Image.open(photo).save(path := tmp_path / "me.heic")  # which the browser itself cannot show
    with path.open("ab") as file:
        file.write((2**20).to_bytes(4) + b"free".ljust(2**20 - 4))  # a padding box
    network = page.context.new_cdp_session(page)
    conditions = {"offline": False, "latency": 0, "downloadThroughput": -1}
    network.send("Network.emulateNetworkConditions", conditions | {"uploadThroughput": 20_000})
    page.get_by_label("What to say").fill("Hello.")
    upload_file(page, "speak-face", path)
    click_button(page, "Generate")
    expect(page.locator("#speak-face-picker output")).to_have_text(re.compile(r"Uploading me.heic: [1-9]\d?%"))
    network.send("Network.emulateNetworkConditions", conditions | {"uploadThroughput": -1})
    assert wait_for_playback(page, "video") == (256, 300)
    for button, suffix, signature in [
        ("video", "mp4", b"ftyp"),
        ("GIF", "gif", b"GIF89a"),
        ("subtitles", "srt", b"Hello."),
    ]:
        name, content = download_file(page, f"Download {button}")
        assert name == f"ft2tf.{suffix}"
        assert signature in content


def test_an_error_shows_beside_its_field_and_changes_nothing(page, photo, tmp_path):
    frames = np.repeat(np.array(Image.open(photo))[None], 6, axis=0)
    frames[2:4] = 0
    upload_file(page, "speak-face", Clip(frames).save(tmp_path / "gaps.mp4"))
    text = page.get_by_label("What to say")
    text.fill("Hello.")
    click_button(page, "Generate")
    wait_for_playback(page, "video")
    expect(page.locator("#video-notes")).to_contain_text("Dropped 2 of the 6 frames read from your clip")
    source = page.locator("#video video").get_attribute("src")

    files = page.evaluate_handle(
        "() => { const data = new DataTransfer(); data.items.add(new File(['hello'], 'notes.jpg')); return data }"
    )
    page.locator("#speak-face-picker img").dispatch_event("drop", {"dataTransfer": files})
    expect_message(page, "speak-face", re.compile(r"Cannot read notes\.jpg.*JPEG, PNG.*MP4, MOV"))
    expect_preview_width(page, "speak-face", 256)

    text.clear()
    page.keyboard.insert_text("word " * 300)
    expect(page.locator("#speak-counter")).to_have_text("1,500 / 1,000 characters. Remove 500.")
    click_button(page, "Generate")
    expect_message(page, "speak-text", "The text has 1,500 characters")
    expect(page.locator("#speak-text-message")).to_be_in_viewport()
    expect(text).to_have_value("word " * 300)
    expect(page.locator("#video video")).to_have_attribute("src", source)
    expect(page.locator("#video").get_by_text("Error")).to_be_hidden()

    text.fill("Hi.")
    click_button(page, "Generate")
    expect(page.locator("#video video")).not_to_have_attribute("src", source)
    assert wait_for_playback(page, "video") == (256, 300)
    expect(page.locator(".error-message")).to_have_count(0)


def test_the_inputs_survive_a_lost_connection(page, photo):
    upload_file(page, "speak-face", photo)
    expect_preview_width(page, "speak-face", 256)
    page.get_by_label("Voice", exact=True).click()
    page.get_by_role("option", name="John").click()
    page.context.set_offline(True)
    click_button(page, "Generate")
    page.get_by_text("Connection to the server was lost").wait_for()
    page.get_by_label("What to say").fill("Typed offline.")
    with page.expect_event("load"):
        page.context.set_offline(False)
    expect(page.get_by_label("What to say")).to_have_value("Typed offline.")
    expect(page.get_by_label("Voice", exact=True)).to_have_value("John")
    expect_preview_width(page, "speak-face", 256)
    click_button(page, "Generate")
    assert wait_for_playback(page, "video") == (256, 300)


def test_a_recording_may_be_an_mp4_and_its_errors_name_the_cause(page, photo, speech_clip, tmp_path):
    hum = write_wav(tmp_path / "hum.wav", 0.3 * np.sin(np.arange(32_000) / 20))
    upload_file(page, "speak-recording", hum)
    expect_message(page, "speak-recording", "No speech was found in hum.wav")
    upload_file(page, "speak-face", photo)
    page.get_by_label("What to say").fill("Seven green trucks.")
    upload_file(page, "speak-recording", speech_clip)
    click_button(page, "Generate")
    expect_message(page, "speak-text", "The text in this box is not what is said in pie.mp4. Clear the box")
    expect(page.get_by_label("Voice", exact=True)).to_be_disabled()
    page.get_by_label("What to say").clear()
    click_button(page, "Generate")
    wait_for_playback(page, "video")
    assert b"mother" in download_file(page, "Download subtitles")[1]
    click_button(page, "Remove")
    expect(page.get_by_label("Voice", exact=True)).to_be_enabled()


def test_the_webcam_can_be_canceled_and_the_devices_give_a_photo_a_clip_or_speech(page):
    camera = page.locator("#speak-face-picker video")

    def open_webcam(button):
        click_button(page, button)
        expect(camera).to_be_visible()
        page.wait_for_function("video => video.currentTime > 0.1", arg=camera.element_handle())

    open_webcam("Take a photo")
    click_button(page, "Cancel")
    expect(page.locator("#speak-face-picker img")).to_be_visible()
    expect_preview_width(page, "speak-face", 512)
    assert not camera.evaluate("video => video.srcObject.active")

    open_webcam("Take a photo")
    click_button(page, "Take the photo")
    expect_preview_width(page, "speak-face", 256)

    open_webcam("Record a clip")
    click_button(page, "Start recording")
    page.wait_for_timeout(1000)
    click_button(page, "Stop recording")
    click_button(page, "Record speech")
    page.wait_for_timeout(2500)
    click_button(page, "Stop recording")
    expect(page.get_by_label("What to say")).to_have_value("")
    expect(page.locator(".error-message")).to_have_count(0)
    click_button(page, "Remove")
    page.get_by_label("What to say").fill("Hello.")
    click_button(page, "Generate")
    assert wait_for_playback(page, "video") == (256, 300)


def test_output_options_and_a_dub_of_the_result(page, photo):
    def choose_option(label, name):
        page.get_by_label(label, exact=True).click()
        page.get_by_role("option", name=name).click()

    upload_file(page, "speak-face", photo)
    page.get_by_label("What to say").fill("<speak>Hi. <break time='1s'/></speak>")
    page.get_by_role("button", name="More options").click()
    page.get_by_label("Read the text as SSML").check()
    choose_option("Size", "512×512")
    choose_option("Background", "Transparent")
    click_button(page, "Generate")
    expect_message(page, "speak-submit", "a transparent background needs .webm or .mov")
    choose_option("Format", "MOV")
    click_button(page, "Generate")
    assert wait_for_playback(page, "video") == (512, 512)
    with page.expect_download() as download:
        click_button(page, "Download video")
    download.value.save_as(video := photo.with_name(download.value.suggested_filename))
    assert video.name == "ft2tf.mov"

    page.get_by_role("tab", name="Dub").click()
    upload_file(page, "dub-video", video)
    page.get_by_label("The new words").fill("This sentence is much too long for so short a video.")
    click_button(page, "Dub")
    expect_message(page, "dub-text", re.compile(r"The text takes \d\.\d\d s to say"))
    page.get_by_label("The new words").fill("Papa.")
    click_button(page, "Dub")
    assert wait_for_playback(page, "dubbed") == (512, 512)
    assert download_file(page, "Download video")[0] == "ft2tf-dub.mp4"


def test_the_shipped_example_replaces_a_comparison_in_progress_and_its_results_are_explained(page):
    page.get_by_role("tab", name="Compare").click()
    page.get_by_label("Or a clip of the data set").click()
    page.get_by_role("option", name="00001").click()
    expect(page.locator("#pair")).to_contain_text("%")
    click_button(page, "Try an example")
    expect_preview_width(page, "compare-clip", 360)
    expect(page.locator("#pair-notes")).to_contain_text("place white")
    assert wait_for_playback(page, "pair") == (720, 288)
    rows = page.locator("#pair-notes tr:has(td)")
    expect(rows).to_have_text([re.compile(r"\w+\. (Higher|Lower) is better\.")] * 6)
    expect(rows.filter(has_text="LipLMD")).to_contain_text("Lower is better")
    expect(page.locator("#figures img")).to_have_count(3)
    expect(page.locator("#figures .note")).to_have_count(3)
    assert download_file(page, "Download video")[0] == "ft2tf-comparison.mp4"


def test_compare_keeps_the_inputs_and_shows_only_the_selected_clips_results(page, monkeypatch):
    is_released = threading.Event()
    write_video = compare.write_video

    def write_video_when_released(*arguments):  # after the server's last check for another clip
        is_released.wait(TIMEOUT_MS / 1000)
        return write_video(*arguments)

    monkeypatch.setattr(compare, "write_video", write_video_when_released)
    page.get_by_role("tab", name="Compare").click()
    examples, words = page.get_by_label("Or a clip of the data set"), page.get_by_label("What is said")
    examples.click()
    page.get_by_role("option", name="00002").click()
    expect(page.locator("#compare-clip-message")).to_have_text("Cannot read 00002.mp4: the file is empty.")
    examples.click()
    page.get_by_role("option", name="00001").click()
    expect(page.locator("#pair")).to_contain_text("Writing the video")

    upload_file(page, "compare-clip", GRID_CLIP)
    expect_preview_width(page, "compare-clip", 360)
    expect(words).to_have_value("")
    words.fill("my own words")
    expect(page.locator("#pair .progress-text")).to_have_count(1)
    is_released.set()
    expect(page.locator("#pair .progress-text")).to_have_count(0)
    examples.click()
    words.focus()
    page.wait_for_timeout(1000)
    expect(words).to_have_value("my own words")
    expect_preview_width(page, "compare-clip", 360)
    expect(page.locator("#pair video, #pair-notes table, #figures img")).to_have_count(0)
    expect(page.get_by_role("button", name="Download video")).to_be_disabled()


def test_a_participant_rates_blind_across_a_reload_and_then_sees_the_scores(page, study_directory):
    def answer_questions(score, questions=slice(None)):
        assert not re.search(r"\b(alpha|omega)\b", page.locator("gradio-app").inner_html())
        expect(page.get_by_text("Mean opinion scores")).to_be_hidden()
        for question in page.locator(".scale").all()[questions]:
            question.get_by_label(score).check()

    page.get_by_role("tab", name="Rate").click()
    expect(page.get_by_role("button", name="Rate 2 videos")).to_be_visible()
    expect(page.get_by_text("Mean opinion scores")).to_be_hidden()
    click_button(page, "Rate 2 videos")
    wait_for_playback(page, "rated")
    answer_questions("2", slice(3))
    click_button(page, "Next")
    expect_message(page, "rate-submit", "Missing: 4")
    expect(page.locator("#rated video")).to_be_visible()
    answer_questions("2")
    click_button(page, "Next")
    page.get_by_text("Video 2 of 2").wait_for()
    answer_questions("5", slice(2))
    page.reload()
    page.get_by_text("Video 2 of 2").wait_for()
    page.locator("#rated video").wait_for()
    answer_questions("5", slice(2, 4))
    click_button(page, "Next")
    page.get_by_text("Mean opinion scores").click()
    expect(page.locator("#means tr")).to_have_count(3)
    first, second = csv.DictReader((study_directory / "ratings.csv").read_text().splitlines())
    assert {first["Method"], second["Method"]} == {"alpha", "omega"}
    assert (first["Lip sync"], second["Lip sync"], first["Participant"]) == ("2", "5", second["Participant"])
    expect(page.locator("#means tr", has_text=second["Method"])).to_contain_text("5.00")

    click_button(page, "Next participant")
    click_button(page, "Rate 2 videos")
    page.get_by_text("Video 1 of 2").wait_for()
    answer_questions("1")
