"""Makes, from one printed line, the regexes that might follow a program's progress by it."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_MOST_TOKENS = 80
_NUMBER = r"[-+.\deED]+"
_TOKEN = re.compile(
    r"(?P<space>[ \t]+)"
    r"|(?P<colour>\x1b\[[\d;?]*[A-Za-z])"
    r"|(?P<bar>(?<=%)\|[^|]*\||\[[-#=>*. _]{5,}\]|[^\x00-\x7f]+)"
    # Times of day, dates, and numbers that `float` cannot read.
    r"|(?P<clock>\d+(?:[-/]\d+){2}|\d+(?::\d\d)+(?:[.,]\d+)?|\d{1,3}(?:,\d{3})+(?![\d.,]))"
    r"|(?P<number>(?:(?<![\w.])[-+])?(?:\d+(?:\.\d+)?|\.\d+)(?:[eED][-+]?\d+)?)"
    r"|(?P<word>[A-Za-z_]+)"
    r"|(?P<sign>.)"
)
_VARYING = {
    "colour": r"\x1b\[[\d;?]*[A-Za-z]",
    "bar": ".*?",
    "clock": r"[-/:.,\d]+",
    "number": _NUMBER,
}


class Token(NamedTuple):
    kind: str
    text: str
    space: str  # before it


def counter_patterns(line: str) -> Iterator[str]:
    """For each number, from the plainest to the most particular. Its group is that number."""
    tokens = _tokens(line)
    is_row = not any(token.kind == "word" for token in tokens)
    for at, token in enumerate(tokens):
        if token.kind != "number":
            continue
        before, after = tokens[:at], tokens[at + 1 :]
        group = r"(\d+)" if token.text.isdigit() and not _is_time(before) else f"({_NUMBER})"
        whole = f"^{_regex(before)}{_space(token, before)}{group}{_regex(after, token)}[ \\t]*$"
        if is_row and all(each.kind == "number" for each in tokens):
            others = f"(?:[ \\t]+{_NUMBER}){{{len(after)}}}" if after else ""
            yield whole if before else f"^[ \\t]*{group}{others}[ \\t]*$"
            continue
        own = f"{_space(token, before)}{group}"
        words = [place for place, each in enumerate(before) if each.kind == "word"]
        label = before[words[-1] :] if words else []
        if after and after[0].text == "%":
            yield f"([\\d.]+){_regex(after[:1], token)}"
        if after and after[0].text == "/":
            yield rf"{group}{_regex(after[:1], token)} *\d+"
        if label and all(each.kind in ("word", "sign") for each in label):
            labelled = f"\\b{_regex([label[0]._replace(space=''), *label[1:]], label[0])}{own}"
            yield from (labelled, labelled + _regex(after[:1], token))
        if words or after:
            yield f"^{_regex(before)}{own}{_regex(after[: 1 if words else 2], token)}"
        yield whole


def line_pattern(line: str) -> str | None:
    """For the lines like it, with no group."""
    tokens = _tokens(line)
    if not any(token.kind == "word" for token in tokens):
        is_row = len(tokens) > 1 and all(token.kind == "number" for token in tokens)
        return (
            f"^[ \\t]*{_NUMBER}(?:[ \\t]+{_NUMBER}){{{len(tokens) - 1}}}[ \\t]*$"
            if is_row
            else None
        )
    words = [at for at, token in enumerate(tokens) if token.kind == "word"]
    return f"^{_regex(tokens[: words[:4][-1] + 1])}"


def _is_time(before: Sequence[Token]) -> bool:
    """A time of 1 may be followed by one of 1.5."""
    words = [token.text.lower() for token in before if token.kind == "word"]
    return bool(words) and (words[-1] == "t" or words[-1].endswith("time"))


def _tokens(line: str) -> list[Token]:
    tokens, space = [], ""
    for found in _TOKEN.finditer(line):
        if found.lastgroup == "space":
            space = found[0]
        else:
            tokens.append(Token(str(found.lastgroup), found[0], space))
            space = ""
    return tokens if len(tokens) <= _MOST_TOKENS else []


def _regex(tokens: Sequence[Token], previous: Token | None = None) -> str:
    parts, before = [], [previous] if previous else []
    for token in tokens:
        literal = re.sub(r"[][.^$*+?{}()|\\]", r"\\\g<0>", token.text)
        literal = literal if literal.isprintable() else f"\\x{ord(token.text[0]):02x}"
        parts += [_space(token, before), _VARYING.get(token.kind, literal)]
        before = [token]
    return "".join(parts)


def _space(token: Token, before: Sequence[Token]) -> str:
    """A number's padding shrinks as it grows."""
    blank = r"[ \t]" if "\t" in token.space else " "
    if token.kind != "number":
        return f"{blank}+" * bool(token.space) if before else f"{blank}*" * bool(token.space)
    return f"{blank}+" if before and before[-1].kind == "number" and token.space else f"{blank}*"
