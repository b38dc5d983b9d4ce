"""Finds samples' ids in the paths of their files, such as S1 in `aligned/S1.sorted.bam`."""

import re
from collections.abc import Sequence
from os.path import commonprefix

_ENDING = re.compile(r"[._/-]|Aligned")
"""Where a tool's own ending may start. STAR adds its "Aligned" with nothing before it."""


def ids_in_paths(paths: Sequence[str]) -> list[list[str]]:
    """Each way to shorten all the paths alike that keeps them distinct, the longest names first.

    Folders are dropped from the front, and from the back what every path ends with.
    """
    parts = [re.split(r"[/\\]", path) for path in paths]
    ways = []
    for depth in range(1, min(map(len, parts), default=0) + 1):
        tails = ["/".join(part[-depth:]) for part in parts]
        shared = commonprefix([tail[::-1] for tail in tails])[::-1]  # noqa: RUF071 (by letter)
        cuts = [len(shared) - ending.start() for ending in _ENDING.finditer(shared)]
        ways += [[tail[: len(tail) - cut] for tail in tails] for cut in sorted([0, *cuts])]
        ways.append([re.split(r"[./]", tail)[0] for tail in tails])
    distinct = dict.fromkeys(tuple(way) for way in ways if len(set(way) - {""}) == len(paths))
    return [list(way) for way in distinct if not any("/" in name for name in way)]
