import shutil
import wave

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from benchmarks.inputs import make_portrait
from benchmarks.whep_client import run_server
from tests.live_media import RATE, SIZE, synthesize_pcm

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
TIMEOUT_MS = 60_000
KEY = "a/key=with+symbols"
# These read the tracks that the video element plays.
INSTALL_PROBES = """() => {
  const video = document.querySelector("video"), context = new AudioContext(), analyser = context.createAnalyser();
  context.createMediaStreamSource(video.srcObject).connect(analyser);
  const samples = new Float32Array(analyser.fftSize), canvas = new OffscreenCanvas(192, 192).getContext("2d");
  window.silentPolls = 0;
  setInterval(() => {
    analyser.getFloatTimeDomainData(samples);
    window.silentPolls = Math.max(...samples) > 0.02 ? 0 : window.silentPolls + 1;
  }, 40);
  window.readPixels = (...box) => (canvas.drawImage(video, 0, 0), [...canvas.getImageData(...box).data]);
}"""
MOUTH_CHANGE = """(rest) => readPixels(80, 128, 32, 16).reduce((sum, value, i) => sum + Math.abs(value - rest[i]), 0)"""

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not on the PATH")
expect.set_options(timeout=TIMEOUT_MS)


@pytest.fixture
def page(pipe, tmp_path):
    """Its microphone plays speech in a loop. A script error fails the test."""
    with wave.open(str(microphone := tmp_path / "speech.wav"), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes(synthesize_pcm(pipe).tobytes())
    flags = [
        *("--disable-gpu", "--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"),
        f"--use-file-for-fake-audio-capture={microphone}",
    ]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=flags)
        page, errors = browser.new_page(viewport={"width": 390, "height": 760}), []
        page.set_default_timeout(TIMEOUT_MS)
        page.on("pageerror", errors.append)
        yield page
        assert errors == []


def wait_for_speech(page):
    page.wait_for_function("() => silentPolls === 0")
    expect(page.get_by_role("status")).to_have_text("Speaking…")


def stop_speech(page):
    page.get_by_role("button", name="Stop").click()
    page.wait_for_function("() => silentPolls > 30")
    expect(page.get_by_role("status")).to_have_text("Ready.")


def test_the_command_serves_a_page_that_plays_speaks_and_stops(page, tmp_path):
    make_portrait(2 * SIZE, 2 * SIZE).save(face := tmp_path / "face.png")
    arguments = ("--api-key", KEY, "--max-sessions", "1", "--max-side", str(SIZE), "--emotion", "neutral")
    with run_server(face, *arguments) as (url, _):

        def connect_with_key():
            page.goto(url)
            page.get_by_label("API key").fill(KEY)
            page.get_by_role("button", name="Connect").click()
            page.wait_for_function("() => document.querySelector('video').currentTime > 0.3")

        connect_with_key()
        assert page.evaluate("document.querySelector('video').videoWidth") == SIZE
        page.evaluate(INSTALL_PROBES)
        label = np.reshape(page.evaluate("readPixels(120, 174, 66, 12)"), (12, 66, 4))[..., :3]
        assert np.abs(label - np.asarray(make_portrait(SIZE, SIZE))[174:186, 120:186]).mean() > 20
        page.wait_for_function("() => silentPolls > 2")
        rest = page.evaluate("readPixels(80, 128, 32, 16)")

        page.get_by_label("Text to say").fill("Father palmed a map of the park and the farm. " * 60)
        page.keyboard.press("Enter")
        wait_for_speech(page)
        page.wait_for_function(f"(rest) => ({MOUTH_CHANGE})(rest) > 30_000", arg=rest)
        assert not page.evaluate("document.querySelector('video').muted")
        stop_speech(page)

        (microphone := page.get_by_role("button", name="Microphone")).click()
        wait_for_speech(page)
        stop_speech(page)
        expect(microphone).to_have_attribute("aria-pressed", "false")

        connect_with_key()  # the only session is free again after a reload
    expect(page.get_by_role("status")).to_have_text("The session has ended.")
