from ft2tf.data.store import Item
from ft2tf.training.splits import split_items


def make_clip(speaker, split="train", corpus="a", index=0):
    return Item(f"{speaker}{index}", "", corpus, f"{corpus}/{speaker}", "", split, "words", None, 50, 60.0, True)


def get_speakers(items):
    return {item.speaker for item in items}


def test_whole_speakers_are_held_out_and_new_clips_change_no_split():
    items = [make_clip(speaker, index=index) for speaker in range(200) for index in range(2)]
    train, validation = split_items(items, 0.2)
    assert not get_speakers(train) & get_speakers(validation) and 25 < len(get_speakers(validation)) < 55
    assert get_speakers(split_items(items[:100], 0.2)[1]) == get_speakers(validation) & get_speakers(items[:100])


def test_a_corpus_keeps_its_own_validation_split_and_the_test_split_is_never_used():
    train, validation, test = [make_clip(n) for n in range(20)], make_clip("v", "validation"), make_clip("t", "test")
    assert split_items([*train, validation, test], 0.5) == (train, [validation])
    assert split_items([*train, validation, test], 0) == ([*train, validation], [])


def test_a_single_speaker_is_not_held_out():
    assert split_items([make_clip("me")], 0.999) == ([make_clip("me")], [])
