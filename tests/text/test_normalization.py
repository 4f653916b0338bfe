import random
import unicodedata

import pytest
import regex

from ft2tf.errors import FT2TFError
from ft2tf.text.clauses import split_clauses
from ft2tf.text.normalization import normalize_text
from ft2tf.text.phonemes import pronounce_text
from ft2tf.text.timeline import SILENCE

COMMON_SYMBOLS = "%‰&@#§°+−±=≠≈<>≤≥×÷*^√∞→$€£¥₩₽₿½¾⅓²⁶₂µ℃№©"
# Mathematical and currency symbols and number forms, without borders, bullets, emoji and non-Latin scripts.
RARE_SYMBOLS = regex.findall(
    r"(?![\u2500-\u25ff]|\p{Extended_Pictographic})[\p{Sm}\p{Sc}\p{No}]", "".join(map(chr, range(0x2070, 0x2B00)))
)


def get_phones(text, language):
    pronunciations = (pronounce_text(clause.text, language) for clause in split_clauses(text, language))
    return [phone.symbol for each in pronunciations for phone in each.phones if phone.symbol != SILENCE]


@pytest.mark.parametrize(
    ("written", "spoken"),
    [
        ("Dr. Lee paid $3.50.", "doctor Lee paid three dollars and fifty cents."),
        ("£1 or $2.5M", "one pound or two point five million dollars"),
        ("1,024 is 3.5%", "one thousand twenty four is three point five percent"),
        ("Jan. 5, 1999", "January fifth, nineteen ninety nine"),
        ("2024-03-04", "March fourth twenty twenty four"),
        ("03/04/2024", "three four twenty twenty four"),
        ("at 3:05 p.m. sharp", "at three oh five P M sharp"),
        ("the 21st, in the 60s", "the twenty first, in the sixties"),
        ("-5°C, 1 km, 2½", "minus five degrees Celsius, one kilometer, two and one half"),
        ("https://example.com/help.", "example dot com slash help."),
        ("“Don’t” 😀 go…", "Don't go."),
        ("STOP IT NOW", "stop it now"),
        ("the US GDP, and STOP IT now", "the US GDP, and stop it now"),
        ("World War II, Henry VIII and an IV", "World War two, Henry the eighth and an I V"),
        ("The IV for President Xi", "The I V for President Xi"),
        ("7 - 2 = 5, 5 * 3, 10 / 2", "seven minus two equals five, five times three, ten over two"),
        ("9am-5pm or 10:30 - 11:30", "nine A M to five P M or ten thirty to eleven thirty"),
        ("Call 911", "Call nine one one"),
        ("C#, 20 m², 6 ft, 1 ft", "C sharp, twenty square meters, six feet, one foot"),
        ("the U.S. and NASA", "the U S and NASA"),
        ("<b>hi</b> [[m'a:]]", "b hi b m'a:"),
        ('**-5** or "-5" or –5 or $-5', "minus five or minus five or minus five or minus five dollars"),
        ("10⁶, 10⁻³, 2**8", "ten to the power of six, ten to the power of minus three, two to the power of eight"),
        ("x² ≤ ½", "x squared less than or equal to one half"),
        ("E = mc^2", "E equals mc squared"),
        (
            "a != b ≠ c ≥ d >= e",
            "a not equal to b not equal to c greater than or equal to d greater than or equal to e",
        ),
        ("3x² - 2x = -y", "three x squared minus two x equals minus y"),
        ("r = -0.8, n = 10-20", "r equals minus zero point eight, n equals ten to twenty"),
        ("I can't - 5 is late", "I can't, five is late"),
        ("What is 7 - 2?", "What is seven minus two?"),
        ("3e8 m/s", "three times ten to the power of eight meters per second"),
        ("H₂O, SO₄²⁻", "H two O, SO four two minus"),
        (r"$\frac{x}{2} \leq \sqrt{y}$", "x over two less than or equal to square root of y"),
        ("x ⊂ y", "x subset of y"),
        ("10 000, 10\u00a0000, 10\u2009000, 10\u202f000", "ten thousand, ten thousand, ten thousand, ten thousand"),
        ("B12 500 mcg on May 5 300 times", "B twelve five hundred micrograms on May fifth three hundred times"),
        ("₩1000, ₽2, $5-10M", "one thousand won, two rubles, five to ten million dollars"),
        ("5 µg, 1 kΩ, 2 mg/dL", "five micrograms, one kiloohm, two milligrams per deciliter"),
        ("9.8 m/s², $5/month", "nine point eight meters per second squared, five dollars per month"),
        ("2 TV sets, 5G", "two TV sets, five G"),
        ("555-1234", "five five five, one two three four"),
        ("500-1000, 3%-4%", "five hundred to one thousand, three percent to four percent"),
        ("1/2/24, 6/18/05", "one two twenty four, June eighteenth oh five"),
        ("1/4 lb, 120/80, 24/7", "one quarter pound, one hundred twenty over eighty, twenty four seven"),
        ("5 ➖ 3 ✖️ 2, ➕ good", "five minus three times two, good"),
        ("-10–-5, 5 - -3", "minus ten to minus five, five minus minus three"),
        ("n-1 of the B-52", "n minus one of the B fifty two"),
        ("123-4567", "one two three, four five six seven"),
        ("256-1024", "two hundred fifty six to one thousand twenty four"),
        ("123-45-6789 or 4-4-2", "one two three, four five, six seven eight nine or four, four, two"),
        (
            "7/12 of it, 3/1000, 5/1024",
            "seven over twelve of it, three one thousandths, five over one thousand twenty four",
        ),
        ("~5, 6'2\"", "about five, six foot two"),
    ],
)
def test_english_is_converted_to_spoken_form(written, spoken):
    assert normalize_text(written, "en") == spoken


@pytest.mark.parametrize(
    ("language", "written", "spoken"),
    [
        ("de", "1/2 Liter", "ein halb Liter"),
        ("de", "¾ Liter", "drei Viertel Liter"),
        ("de", "10 000 €/Monat", "10000 Euro pro Monat"),
        ("de", "x² ≤ 5 µg", "x hoch 2 kleiner gleich 5 Mikrogramm"),
        ("de", "am 1/2/24, 5-7 Tage", "am 1 2 24, 5 bis 7 Tage"),
        ("de", "555-1234", "5 5 5, 1 2 3 4"),
        ("es", '"-5" °C', "menos 5 grados C"),
        ("fr", "–5 °C", "moins 5 degrés Celsius"),
        ("fr", "x = 2", "x égale 2"),
        ("ru", "5 € и 22 °C", "5 евро и 22 градуса Цельсия"),
        ("zh", "3，25°C", "3, 25摄氏度"),
        ("en", "a + b", "eigh plus b"),
    ],
)
def test_symbols_have_the_phones_of_their_words(language, written, spoken):
    assert get_phones(written, language) == get_phones(spoken, language)


@pytest.mark.parametrize(
    ("language", "text", "message"),
    [
        ("de", "3/7 Liter", "fraction '3/7'"),
        ("de", "1/1000", "fraction '1/1000'"),
        ("ru", "5 ≠ 6", "'≠'"),
        ("sw", "-5", "minus"),
        ("en", "caf\ufffd", "UTF-8"),
    ],
)
def test_error_names_an_unreadable_symbol(language, text, message):
    with pytest.raises(FT2TFError, match=message):
        normalize_text(text, language)


@pytest.mark.parametrize("language", ["en", "de", "fr", "ru", "zh", "ar"])
def test_every_symbol_is_spoken_or_named_in_an_error(language):
    generator = random.Random(language)
    for symbol in [*COMMON_SYMBOLS, *generator.sample(RARE_SYMBOLS, 60)]:
        template = generator.choice(["7 {} 3", "7{}3", "(7{} 3)"] if symbol != "*" else ["7 {} 3", "7{}3"])
        try:
            phones = get_phones(template.format(symbol), language)
        except FT2TFError as error:
            expansion = unicodedata.normalize("NFKC", symbol).replace("⁄", "/")  # ℃ is named by its °
            names = [repr(name) for name in (symbol, expansion, *expansion)]
            names += ["superscript"] * unicodedata.name(symbol).startswith("SUPERSCRIPT")
            assert any(name in str(error) for name in names), symbol
        else:
            assert len(phones) > len(get_phones(template.format(" "), language)), symbol
