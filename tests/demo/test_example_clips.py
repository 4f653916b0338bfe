from ft2tf.demo import example_clips


def test_lrs2_clips_are_offered_without_the_split_lists(examples_directory):
    clips = example_clips.find_example_clips(examples_directory)
    assert list(clips) == ["main/5535/00001.mp4", "main/5535/00002.mp4"]
    assert clips["main/5535/00001.mp4"].read_transcript() == "my mother baked a pie."


def test_a_large_data_set_is_sampled_evenly(tmp_path, monkeypatch):
    monkeypatch.setattr(example_clips, "MAX_EXAMPLE_COUNT", 3)
    for speaker in "abc":
        (tmp_path / speaker).mkdir()
        for name in ("1.mp4", "2.mp4", "still.jpg", "speech.wav"):
            (tmp_path / speaker / name).touch()
    assert list(example_clips.find_example_clips(tmp_path)) == ["a/1.mp4", "b/1.mp4", "c/1.mp4"]
