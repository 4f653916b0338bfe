from ft2tf.media.subtitles import Caption, write_subtitles


def test_subtitles_use_each_formats_timestamps_and_escape_markup(tmp_path):
    captions = [Caption(" ", 0, 1), Caption("<i>Ça</i> &\n\n2 --> {\\an8}", 59.9996, 3661.5)]
    srt, vtt = (write_subtitles(captions, tmp_path / name).read_text("utf-8") for name in ["a.srt", "a.vtt"])
    assert srt == "1\n00:01:00,000 --> 01:01:01,500\n＜i＞Ça＜/i＞ & 2 --＞ ｛＼an8｝\n\n"
    assert vtt == "WEBVTT\n\n1\n00:01:00.000 --> 01:01:01.500\n&lt;i&gt;Ça&lt;/i&gt; &amp; 2 --&gt; {\\an8}\n\n"


def read_cues(path):
    return [block.split("\n")[1:] for block in path.read_text("utf-8").strip().split("\n\n")]


def test_a_long_caption_becomes_cues_of_two_short_lines_that_start_with_their_first_word(tmp_path):
    text = "When the ferry left the harbor a little after seven, the gulls followed it all the way to the far island."
    words = tuple(Caption(word, index / 4, (index + 1) / 4) for index, word in enumerate(text.split()))
    assert read_cues(write_subtitles([Caption(text, 0, 6, words)], tmp_path / "a.srt")) == [
        ["00:00:00,000 --> 00:00:02,500", "When the ferry left the", "harbor a little after seven,"],
        ["00:00:02,500 --> 00:00:06,000", "the gulls followed it all", "the way to the far island."],
    ]


def test_slow_speech_is_split_by_time_and_chinese_by_width(tmp_path):
    slow = Caption("Very slow", 0, 10, (Caption("Very", 0, 1), Caption("slow", 6, 10)))
    chinese = Caption("今天早上我们一起去了公园，然后在湖边吃了一顿很好的午饭。", 10, 15)
    cues = read_cues(write_subtitles([slow, chinese], tmp_path / "a.srt"))
    assert [cue[1:] for cue in cues] == [
        ["Very"],
        ["slow"],
        ["今天早上我们一起去了公园，", "然后在湖边吃了一顿很好的午饭。"],
    ]
