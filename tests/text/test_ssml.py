import pytest

from ft2tf.errors import FT2TFError
from ft2tf.speech.script import ScriptReader
from ft2tf.text.spans import pronounce_spans

DOCUMENT = """<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE speak PUBLIC "-//W3C//DTD SYNTHESIS 1.0//EN" "synthesis.dtd">
<speak version="1.1" xmlns="http://www.w3.org/2001/10/synthesis" xml:lang="en-US">
  <p><s>One &amp; *two*</s><s>"<sub alias="Doctor">Dr.</sub> No"</s></p>
  <!-- a note -->
  <p><emotion name="happy">Great</emotion>! <voice name="en_GB-cori-high">Hello.</voice></p>
</speak>"""


def read_ssml(text):
    return list(ScriptReader(is_ssml=True).read_utterances(text, "en", 1))


def pronounce_ssml(text):
    (utterance,) = read_ssml(text)
    return pronounce_spans(utterance.spans, utterance.language)


def test_a_document_gives_its_sentences_as_written_with_their_voices_and_emotions():
    assert [(each.text, each.voice, each.emotion, each.language) for each in read_ssml(DOCUMENT)] == [
        ("One & *two*", None, None, "en-us"),
        ('"Dr. No"', None, None, "en-us"),
        ("Great!", None, "happy", "en-us"),
        ("Hello.", "en_GB-cori-high", None, "en-gb"),
    ]


def test_markup_stays_text_without_the_flag():
    (utterance,) = ScriptReader().read_utterances('Wait <break time="9s"/> here', "en", 1)
    assert utterance.text == 'Wait <break time="9s"/> here' and utterance.tail < 1


@pytest.mark.parametrize(
    ("attributes", "text", "expected"),
    [
        ('interpret-as="characters"', "NASA", "N eigh S eigh"),
        ('interpret-as="characters"', "B9V", "B nine V"),
        ('interpret-as="digits"', "100", "one zero zero"),
        ('interpret-as="cardinal"', "1999", "one thousand nine hundred and ninety nine"),
        ('interpret-as="ordinal"', "22", "twenty second"),
        ('interpret-as="date" format="dmy"', "03/04/2024", "April third twenty twenty four"),
        ('interpret-as="date" format="md"', "2/29", "February twenty ninth"),
        ('interpret-as="telephone"', "555-1000", "five five five one zero zero zero"),
    ],
)
def test_say_as_sets_the_reading(attributes, text, expected):
    assert " ".join(pronounce_ssml(f"<say-as {attributes}>{text}</say-as>").words) == expected


def test_ipa_replaces_one_word_and_its_neighbors_keep_their_weak_forms():
    pronunciation = pronounce_ssml("""Go to the <phoneme alphabet="ipa" ph="/ˈgroʊ.vɪk/">Grovic</phoneme>'s shop.""")
    assert "tə ðə ɡɹˈoʊvɪks ʃ" in pronunciation.ipa
    pairs = zip(pronunciation.phones, pronunciation.word_indices, strict=True)
    assert "".join(phone.symbol for phone, index in pairs if pronunciation.words[index] == "Grovic") == "ɡɹoʊvɪks"


def test_lang_applies_to_a_sentence_or_to_words_inside_one():
    assert read_ssml('<lang xml:lang="es">Buenos días.</lang>')[0].language == "es"
    assert "bɔ̃ʒˈuʁ" in pronounce_ssml('She only said <lang xml:lang="fr">bonjour</lang> to me.').ipa


def test_emphasis_stresses_an_unstressed_word():
    plain, emphasized = (pronounce_ssml(f"Give {word} back.") for word in ("it", "<emphasis>it</emphasis>"))
    assert emphasized.ipa.count("ˈ") == plain.ipa.count("ˈ") + 1


@pytest.mark.parametrize(
    ("markup", "cause"),
    [
        ('<audio src="a.wav"/>', "<audio> is not supported"),
        ('<prosody pitch="high">a</prosody>', "`pitch` of <prosody> is not supported"),
        ('<prosody rate="10%">a</prosody>', "between 0.5 and 2.0"),
        ('<break time="5"/>', "500ms"),
        ('<break time="61s"/>', "at most 60 s"),
        ('<phoneme ph="a1">a</phoneme>', "'1' in 'a1' is not an IPA letter"),
        ('<phoneme alphabet="x-sampa" ph="a">a</phoneme>', "`alphabet` must be one of ipa"),
        ("<sub>a</sub>", "<sub> requires `alias`"),
        ('<sub alias="a"><break/></sub>', "<sub> cannot contain <break>"),
        ('<voice name="voice.onnx">a</voice>', "must be a Piper voice"),
        ('<emotion name="bored">a</emotion>', "happy"),
        ('<lang xml:lang="xx">a</lang>', "Unknown language"),
        ('<say-as interpret-as="date" format="mdy">13/1/2020</say-as>', "cannot be read as 'date'"),
        ("this & that", "&amp;"),
        ("<s>a</p>", "mismatched tag"),
    ],
)
def test_an_error_names_its_line_and_cause(markup, cause):
    with pytest.raises(FT2TFError, match=r"^SSML line 3: ") as error:
        read_ssml(f"\nHello.\n{markup}")
    assert cause in str(error.value)


def test_entities_are_refused(tmp_path):
    (secret := tmp_path / "secret.txt").write_text("secret")
    for value in ['"text"', f'SYSTEM "{secret.as_uri()}"']:
        with pytest.raises(FT2TFError, match="Entity declarations"):
            read_ssml(f"<!DOCTYPE speak [<!ENTITY a {value}>]><speak>&a;</speak>")
