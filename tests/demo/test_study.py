import csv
from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np
import pytest

from ft2tf import FT2TFError
from ft2tf.demo.command import main
from ft2tf.demo.study import MeanRating, Study, write_blind_copy
from ft2tf.media.audio import read_audio
from ft2tf.media.video import read_frames


def rate_all_videos(study, scores):
    session = study.start_session()
    while session.remaining:
        session = study.submit_rating(session.participant, session.index, scores[session.remaining[0].parent.name])


def test_each_participant_sees_every_video_in_an_order_of_their_own(make_study):
    study = Study(make_study(*(f"{method}/{number}.mp4" for method in "ab" for number in range(3))))
    sessions = [study.start_session() for _ in range(20)]
    assert all(sorted(session.remaining) == study.videos for session in sessions)
    assert len({session.remaining for session in sessions}) > 10
    assert len({session.participant for session in sessions}) == 20


def test_ratings_persist_across_restarts_and_are_averaged_by_method(make_study):
    directory = make_study("ours/1.mp4", "ours/2.mp4", "theirs/1.mp4")
    assert Study(directory).compute_means() == []
    rate_all_videos(Study(directory), {"ours": [5, 4, 3, 2], "theirs": [1, 1, 1, 1]})
    rate_all_videos(Study(directory), {"ours": [4, 4, 4, 4], "theirs": [2, 3, 4, 5]})
    assert Study(directory).compute_means() == [
        MeanRating("ours", 4, (4.5, 4, 3.5, 3)),
        MeanRating("theirs", 2, (1.5, 2, 2.5, 3)),
    ]


@pytest.mark.parametrize("scores", [[1, 2, 3, None], [0, 1, 1, 1], [1, 1, 1, 6]])
def test_an_incomplete_rating_is_not_saved(make_study, scores):
    study = Study(make_study("ours/1.mp4"))
    with pytest.raises(FT2TFError, match="all four"):
        study.submit_rating(study.start_session().participant, 0, scores)
    assert study.compute_means() == []


@pytest.mark.parametrize("method", ["=1+1", "1.10"])
def test_names_stay_text_in_a_spreadsheet(make_study, method):
    directory = make_study(f"{method}/-a,b.mp4")
    rate_all_videos(study := Study(directory), {method: [1, 2, 3, 4]})
    [row] = csv.DictReader((directory / "ratings.csv").read_text().splitlines())
    assert (row["Method"], row["Video"]) == (f"'{method}", "'-a,b.mp4")
    assert study.compute_means()[0].method == method


def test_a_blind_copy_has_the_same_pixels_and_audio_but_no_identifying_metadata(speech_clip, tmp_path):
    blind = write_blind_copy(speech_clip, tmp_path / "video")
    assert b"FT2TF" in speech_clip.read_bytes()
    assert b"FT2TF" not in blind.read_bytes()
    assert np.array_equal(list(read_frames(blind)), list(read_frames(speech_clip)))
    assert np.array_equal(read_audio(blind), read_audio(speech_clip))


def test_an_invalid_directory_is_rejected_at_startup(make_study):
    with pytest.raises(FT2TFError, match="no videos to rate"):
        Study(make_study("loose.mp4"))
    directory = make_study("ours/1.mp4")
    (directory / "ratings.csv").write_text("name,age\nAda,36\n")
    with pytest.raises(FT2TFError, match="must be a header"):
        Study(directory)
    (directory / "ours" / "2.mp4").write_text("not a video")
    with pytest.raises(FT2TFError, match=r"2\.mp4"):
        Study(directory)


def test_a_session_resumes_after_a_restart_and_a_repeated_rating_counts_once(make_study):
    directory = make_study("a/1.mp4", "a/2.mp4", " b /1.mp4", "'c/e\u0301.mp4")
    session = Study(directory).start_session()
    for index in range(4):
        study = Study(directory)
        assert study.resume_session(session.participant).remaining == session.remaining[index:]
        with ThreadPoolExecutor(4) as executor:
            list(executor.map(study.submit_rating, [session.participant] * 4, [index] * 4, [[1, 2, 3, 4]] * 4))
        assert sum(row.rating_count for row in study.compute_means()) == index + 1
    assert study.resume_session(session.participant).remaining == ()


def test_a_malformed_participant_id_is_not_written(make_study):
    study = Study(make_study("a/1.mp4"))
    with pytest.raises(FT2TFError, match="not valid"):
        study.submit_rating("=1+1", 0, [1, 2, 3, 4])
    assert study.compute_means() == []


def write_gray_video(path, codec, rotation=0):
    with av.open(path, "w") as output:
        stream = output.add_stream(codec, 25, width=64, height=32)
        if rotation:
            stream.set_display_rotation(rotation)
        for level in range(0, 200, 40):
            output.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((32, 64, 3), level, np.uint8), "rgb24")))
        output.mux(stream.encode())


def test_mov_and_webm_files_are_included_or_named_at_startup(make_study, tmp_path, capsys):
    directory = make_study("a/1.mp4", "loose.mov")
    write_gray_video(directory / "a" / "phone.MOV", "libx264", rotation=90)
    write_gray_video(directory / "a" / "browser.webm", "libvpx")
    write_gray_video(directory / "a" / "old.mov", "mpeg4")
    videos = Study(directory).videos
    assert [video.name for video in videos] == ["1.mp4", "browser.webm", "phone.MOV"]
    for video in videos[1:]:
        assert np.array_equal(list(read_frames(write_blind_copy(video, tmp_path / "video"))), list(read_frames(video)))
    assert main(["--study", str(directory), "--model", str(tmp_path)]) == 1  # the model is invalid
    old, loose, _ = capsys.readouterr().err.splitlines()
    assert "old.mov: a browser cannot play it" in old
    assert "loose.mov: it is not in a method's subdirectory" in loose
