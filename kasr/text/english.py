"""Turns written English (numbers, symbols, titles) into the words a speaker says."""

import re
import unicodedata
from collections.abc import Callable

_PLAIN_LETTERS = str.maketrans(
    {"æ": "ae", "œ": "oe", "ß": "ss", "ø": "o", "ł": "l", "đ": "d", "ð": "d", "þ": "th", "ı": "i"}
)
TITLES = {"mr": "mister", "mrs": "missus", "dr": "doctor"}
_SYMBOLS = {"&": "and", "%": "percent", "+": "plus", "=": "equals", "@": "at", "°": "degrees"}
_CURRENCIES = {
    "$": ("dollar", "dollars", "cent", "cents"),
    "€": ("euro", "euros", "cent", "cents"),
    "£": ("pound", "pounds", "penny", "pence"),
}
_FRACTIONS = {"2": ("half", "halves"), "4": ("quarter", "quarters")}
_INTEGER = r"(?:[0-9]{1,3}(?:,[0-9]{3})+(?![0-9])|[0-9]+)"
_NUMBER = rf"(?:{_INTEGER}(?:\.[0-9]+)?|(?<![\w.])\.[0-9]+)"
_LONGEST_QUANTITY = 15  # Digits. Anything longer is a code, read digit by digit.


def strip_accents(text: str) -> str:
    """Takes accents off Latin letters in lower-case text. Other scripts keep theirs."""
    kept = ""
    for character in unicodedata.normalize("NFD", text).translate(_PLAIN_LETTERS):
        if not (unicodedata.combining(character) and "a" <= kept[-1:] <= "z"):
            kept += character
    return unicodedata.normalize("NFC", kept)


def spell_out(text: str) -> str:
    """Spells out what is not written as it is said, in lower-case text. Punctuation stays."""
    for pattern, say in _RULES:
        text = re.sub(pattern, say, text)
    return text


def _integer(written: str, form: str = "cardinal") -> str:
    from num2words import num2words

    digits = written.replace(",", "")
    if len(digits) > _LONGEST_QUANTITY or (len(digits) > 1 and digits[0] == "0"):
        return _digit_by_digit(digits)
    return num2words(int(digits), to=form).replace(" and ", " ")


def _digit_by_digit(digits: str) -> str:
    return " ".join(map(_integer, digits))


def _number(written: str) -> str:
    whole, _, decimals = written.partition(".")
    said = _integer(whole) if whole else ""
    return f"{said} point {_digit_by_digit(decimals)}" if decimals else said


def _year_or_number(written: str) -> str:
    is_year = re.fullmatch("(1[1-9]|20)[0-9]{2}", written)
    return _integer(written, "year") if is_year else _number(written)


def _money(match: re.Match[str]) -> str:
    symbol, amount, scale = match.groups()
    unit, units, cent, cents = _CURRENCIES[symbol]
    whole, _, decimals = amount.partition(".")
    if scale or len(decimals) not in (0, 2):
        return f" {_number(amount)} {scale or ''} {units} "
    parts = [(whole.lstrip("0"), unit, units), (decimals.lstrip("0"), cent, cents)]
    said = [f"{_integer(n)} {one if n == '1' else many}" for n, one, many in parts if n.strip(",")]
    return f" {' '.join(said) or f'zero {units}'} "


def _clock(match: re.Match[str]) -> str:
    hour, minutes = _integer(str(int(match[1]))), int(match[2])
    if minutes == 0:
        return f" {hour} " if match[3] else f" {hour} o'clock "
    return f" {hour} {'oh' if minutes < 10 else ''} {_integer(str(minutes))} "


def _fraction(match: re.Match[str]) -> str:
    count, parts = match.groups()
    one = _integer(parts, "ordinal")
    one, many = _FRACTIONS.get(parts, (one, f"{one}s"))
    return f" {_integer(count)} {one if count == '1' else many} "


def _decade(match: re.Match[str]) -> str:
    return " " + re.sub("y$", "ie", _year_or_number(match[1])) + "s "


# In order: each rule sees only the digits that the earlier ones left.
_RULES: list[tuple[str, Callable[[re.Match[str]], str]]] = [
    (r"(?<![^\s(])[-−](?=[$€£]?\.?[0-9])", lambda m: " minus "),
    (rf"([$€£])\s?({_NUMBER})(\s(?:thousand|[mb]illion|trillion)\b)?", _money),
    (r"\b([01]?[0-9]|2[0-3]):([0-5][0-9])(?![0-9])(?=(\s?[ap]\.?m\b)?)", _clock),
    (rf"({_INTEGER})(?:st|nd|rd|th)\b", lambda m: f" {_integer(m[1], 'ordinal')} "),
    (r"([0-9]+)⁄([0-9]+)", _fraction),  # The fraction slash: "1/2" may be a date.
    (r"\b([0-9]+0)'?s\b", _decade),
    (rf"({_NUMBER})('s\b)?", lambda m: f" {_year_or_number(m[1])}{m[2] or ''} "),
    (f"[{''.join(_SYMBOLS)}]", lambda m: f" {_SYMBOLS[m[0]]} "),
]
