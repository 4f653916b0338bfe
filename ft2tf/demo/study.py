"""The paper's user study: videos from several methods, and the ratings that people give them."""

import hashlib
import os
import re
import threading
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import av
from av.container import InputContainer
from av.stream import Stream

from ft2tf.demo.ratings import SCALE, RatingsFile, get_video_key
from ft2tf.errors import FT2TFError
from ft2tf.media.container import get_video_stream, open_media
from ft2tf.media.source import make_read_error

RATINGS_FILE = "ratings.csv"
VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".webm", ".mkv")
BROWSER_CODECS = {  # by container, in order of preference
    "mp4": {"h264", "vp9", "av1", "aac", "mp3", "opus", "flac"},
    "webm": {"vp8", "vp9", "av1", "opus", "vorbis"},
}
PARTICIPANT_ID = re.compile(r"[0-9a-f]{12}")
BLIND_NOTICE = "From a blind study; it may be AI-generated"


@dataclass(frozen=True)
class RatingSession:
    """One participant's progress through the videos. `remaining` is never sent to the browser."""

    participant: str
    index: int  # the number of videos already rated
    remaining: tuple[Path, ...]


@dataclass(frozen=True)
class MeanRating:
    method: str
    rating_count: int
    means: tuple[float, ...]  # one for each question


class Study:
    """A directory that holds METHOD/VIDEO for each method, and ratings.csv, which is its only state. Thread-safe."""

    def __init__(self, directory: Path) -> None:
        self.videos: list[Path] = []
        self.warnings: list[str] = []  # one for each file that is left out
        for file in sorted([*directory.glob("[!.]*"), *directory.glob("[!.]*/[!.]*")]):
            if file.parent != directory:
                self._add_video(file)
            elif file.suffix.lower() in VIDEO_SUFFIXES and file.is_file():
                self.warnings.append(str(make_read_error(file, "it is not in a method's subdirectory")))
        if not self.videos:
            hint = f"Put them in {directory / 'METHOD' / 'NAME.mp4'}."
            raise FT2TFError(" ".join([f"There are no videos to rate in {directory}.", hint, *self.warnings[:1]]))
        self._lock = threading.Lock()
        self._ratings_file = RatingsFile(directory / RATINGS_FILE)
        self._ratings_file.read_ratings()  # reject an invalid file before anyone starts rating

    def start_session(self) -> RatingSession:
        return self.resume_session(os.urandom(6).hex())

    def resume_session(self, participant: str) -> RatingSession:
        """Return the videos that `participant` has not rated, in an order that their id determines."""
        if not PARTICIPANT_ID.fullmatch(participant or ""):
            raise FT2TFError("This session is not valid. Start a new one.")
        ratings = self._ratings_file.read_ratings()
        rated = {(rating.method, rating.video) for rating in ratings if rating.participant == participant}
        remaining = [video for video in self.videos if get_video_key(video) not in rated]
        remaining.sort(key=lambda video: hashlib.sha256(repr((participant, get_video_key(video))).encode()).digest())
        return RatingSession(participant, len(self.videos) - len(remaining), tuple(remaining))

    def submit_rating(self, participant: str, index: int, scores: Sequence[int | None]) -> RatingSession:
        """Record `scores` for the participant's video at `index`, unless it is already rated."""
        if missing := [str(number) for number, score in enumerate(scores, 1) if score not in SCALE]:
            raise FT2TFError(f"Answer all four questions first. Missing: {', '.join(missing)}.")
        with self._lock:
            session = self.resume_session(participant)
            if session.index == index and session.remaining:
                self._ratings_file.append_rating(participant, session.remaining[0], scores)
        return self.resume_session(participant)

    def compute_means(self) -> list[MeanRating]:
        """Return each method's mean opinion scores, over every rating in the file."""
        scores_by_method = defaultdict(list)
        for rating in self._ratings_file.read_ratings():
            scores_by_method[rating.method].append(rating.scores)
        return [
            MeanRating(method, len(rows), tuple(map(fmean, zip(*rows, strict=True))))
            for method, rows in sorted(scores_by_method.items())
        ]

    def _add_video(self, file: Path) -> None:
        try:
            if file.suffix.lower() not in VIDEO_SUFFIXES:
                raise make_read_error(file, f"its name does not end in one of {', '.join(VIDEO_SUFFIXES)}")
            with open_media(file) as container:
                _select_streams(file, container)
        except FT2TFError as error:
            if file.suffix.lower() == ".mp4":  # certainly meant for the study
                raise
            self.warnings.append(str(error))
        else:
            self.videos.append(file)


def write_blind_copy(video: Path, path: Path) -> Path:
    """Remux the video and audio without the metadata that could identify the method. The codecs set the suffix."""
    with open_media(video) as source:
        container_name, streams = _select_streams(video, source)
        path = path.with_suffix(f".{container_name}")
        options = {"movflags": "+faststart"} if container_name == "mp4" else {}
        with av.open(path, "w", container_options=options) as output:
            output.metadata["comment"] = BLIND_NOTICE
            outputs = {stream.index: output.add_stream_from_template(stream, opaque=True) for stream in streams}
            for packet in source.demux(streams):
                if packet.size and packet.stream:
                    packet.stream = outputs[packet.stream.index]
                    output.mux(packet)
    return path


def _select_streams(video: Path, source: InputContainer) -> tuple[str, tuple[Stream, ...]]:
    """Return a container in which a browser plays the video and the first audio stream, and those streams."""
    if video_stream := get_video_stream(source):
        streams = (video_stream, *source.streams.audio[:1])
        codecs = {stream.cctx and stream.cctx.codec.canonical_name for stream in streams}
        for name, supported in BROWSER_CODECS.items():
            if codecs <= supported:
                return name, streams
    raise make_read_error(video, "a browser cannot play it; export it as H.264 and AAC")
