"""Fuzzes one target: `python fuzz/python/run.py TARGET [libFuzzer's options]`. It needs atheris.

An input that crashes or hangs is saved in the current folder.
"""

import logging
import os
import random
import re
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["hpctune"], enable_loader_override=False):
    from targets import TARGETS

    from hpctune.errors import HpctuneError

_TOKEN = re.compile(rb""""[^"\n]*"|'[^'\n]*'|-?[\w.]+|\[[^][]*\]|\{[^{}]*\}""")
_AWKWARD = [
    *b'0 -1 0.5 1e308 -1e308 9e307 1e-320 1e999 NaN nan inf true null "" [] {} [[]] [{}]'.split(),
    *rb'"\u0000" "\ud800" "\r" "=1" "{a}" "time" "1e308"'.split(),
    *(b"[9e307,9e307]", b"1.0000001", b"1979-05-27"),
    *(b"9" * 20, b"9" * 400, b"9" * 5000, b"[" * 600 + b"]" * 600, "\u00b2".encode()),
]


def mutate(data: bytes, most: int, seed: int) -> bytes:
    """Changed bytes seldom leave JSON or TOML valid, so most changes replace a whole value."""
    generator, tokens = random.Random(seed), list(_TOKEN.finditer(data))
    if not tokens or generator.random() < 0.4:
        return atheris.Mutate(data, most)
    old = generator.choice(tokens)
    new = generator.choice([generator.choice(_AWKWARD), generator.choice(tokens)[0]])
    return (data[: old.start()] + new + data[old.end() :])[:most]


def main(name: str, *options: str) -> None:
    def attempt(data: bytes) -> None:
        with suppress(HpctuneError):
            TARGETS[name](data)

    logging.disable()
    seeds, findings = Path(__file__).absolute().with_name("seeds") / name, Path.cwd()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        Path("corpus").mkdir()
        usual = ["-max_total_time=60", "-timeout=20", "-max_len=8000"]
        words = [name, *usual, f"-artifact_prefix={findings}/", *options, "corpus", str(seeds)]
        atheris.Setup(words, attempt, custom_mutator=mutate)
        atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
