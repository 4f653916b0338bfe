"""The rates and sizes that every part of the package agrees on."""

FPS = 25
FACE_SIZE = 96  # pixels on a side of a face crop, as in the paper
LUMA = (0.299, 0.587, 0.114)  # the brightness of red, green and blue
SPEECH_RATE = 16_000  # Hz, for alignment, transcription and mel spectrograms
CLIP_FRAMES = 12  # the maximum that a session yields at a time
SPEED_RANGE = (0.5, 2.0)  # of speech
MAX_MINUTES = 30  # of a video or a recording


def get_sample_slice(start: int, stop: int, rate: int) -> slice:
    """Return the audio samples of frames `start` to `stop`."""
    return slice(start * rate // FPS, stop * rate // FPS)
