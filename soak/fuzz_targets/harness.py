"""What the targets share."""

import json
import os
from itertools import cycle

from pathguard import Guard
from support.trees import build

TARGETS = {}
TREE = """
    proj/f = plain
    proj/.env = MARK
    proj/d/f = plain
    proj/d/d/f = plain
    proj/d/up -> ..
    proj/d/l -> ../d/d/
    proj/l -> d/d
    proj/lf -> f
    proj/slash -> f/
    proj/abs -> {T}/proj/d
    proj/away -> ../out
    proj/secret -> .env
    proj/loop -> loop
    proj/broken -> none
    out/f = MARK
    out/back -> ../proj
"""
GLOB_WORDS = ["**", "/", "[:alpha:]", "[!", "[^", "\\", "a-z", "]", "\u00df", "\u0301", "\u200d", "\u0130"]
JSON_WORDS = ["null", "true", "1e999", "NaN", "-1", "[]", "{}", '""', "\\u0000", "\\ud800", "\\udc80", "../"]


def target(seeds, words):
    def register(make):
        TARGETS[make.__name__] = make, seeds, ["\x01", *words]
        return make

    return register


def fields(data, count):
    return [*os.fsdecode(data).split("\x01", count - 1), *[""] * count][:count]


def loaded(text):
    """The JSON value, or else the text itself."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def project(folder):
    return Guard(build(folder, TREE) / "proj", load=False)


def cut_up(data, sizes):
    """Into pieces whose lengths are the bytes of `sizes`, over and over."""
    pieces, at, lengths = [], 0, cycle(sizes or b"\xff")
    while at < len(data):
        pieces.append(data[at : (at := at + max(1, next(lengths)))])
    return pieces
