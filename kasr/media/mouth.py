"""From pictures of a face to steady pictures of its mouth."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise, repeat
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kasr.errors import InputError

MOUTH_SIDE = 96
_LARGEST_CROP = 128  # A picture no larger than this is taken to show only a mouth.
_STRIDE = 5  # Pictures from one search for the face to the next.
_REACH = 5  # Searches on each side that steady a box.
_SEARCH_SIDE = 288
_FEWEST_VOTES, _SURE_VOTES = 6, 20

Picture = np.ndarray | None


class Face(NamedTuple):
    """A square in a picture that has been given `turns` quarter turns to stand the face up."""

    x: float
    y: float
    side: float
    turns: int = 0
    votes: int = 0


def opencv() -> Any:
    try:
        import cv2
    except ImportError:
        raise InputError("reading video needs OpenCV: install kasr's 'av' extra") from None
    return cv2


def mouths(pictures: Iterable[Picture], cropped: bool | None = None) -> Iterator[Picture]:
    """For each picture its mouth, 96 pixels square, or `None`. Holds about a second of them.

    Args:
        cropped: Whether the pictures show only a mouth. By default, small ones do.
    """
    pictures = iter(pictures)
    for first in pictures:
        if first is None:
            yield None
        elif max(first.shape) <= _LARGEST_CROP if cropped is None else cropped:
            yield from map(_fit, chain([first], pictures))
        else:
            yield from _follow(chain([first], pictures))


class FaceFinder:
    """Viola and Jones's detector, from OpenCV. It keeps to the face that it found last."""

    def __init__(self) -> None:
        cv2 = opencv()
        path = Path(cv2.data.haarcascades) / "haarcascade_frontalface_default.xml"
        self._cascade = cv2.CascadeClassifier(str(path))
        self._last: Face | None = None
        self._doubts = 0

    def __call__(self, picture: np.ndarray) -> Face | None:
        face = self._search(picture, self._last.turns if self._last else 0)
        if face and face.votes >= _SURE_VOTES:
            self._doubts = 0
        else:
            # A file need not say that it lies on its side. Looking costs, so not every time.
            if self._doubts % _REACH == 0:
                tried = self._last.turns if self._last else 0
                others = (self._search(picture, (tried + turns) % 4) for turns in (1, 2, 3))
                face = max(filter(None, [face, *others]), key=lambda f: f.votes, default=None)
            self._doubts += 1
        self._last = face or self._last
        return face

    def _search(self, picture: np.ndarray, turns: int) -> Face | None:
        cv2, scale = opencv(), min(_SEARCH_SIDE / min(picture.shape), 1)
        small = cv2.resize(picture, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        boxes, votes = self._cascade.detectMultiScale2(
            np.ascontiguousarray(np.rot90(small, turns)), 1.1, _FEWEST_VOTES, minSize=(40, 40)
        )
        faces = [
            Face(x / scale, y / scale, side / scale, turns, int(count))
            for (x, y, side, _), count in zip(boxes, votes, strict=True)
        ]
        same = [face for face in faces if self._last and _overlap(face, self._last)]
        return max(same or faces, key=lambda face: face.side * face.votes**0.5, default=None)


def _overlap(one: Face, other: Face) -> bool:
    near = max(abs(one.x - other.x), abs(one.y - other.y)) < min(one.side, other.side) / 2
    return near and one.turns == other.turns


def _follow(pictures: Iterator[Picture]) -> Iterator[Picture]:
    """Find the face five times a second, steady its box, and glide from box to box."""
    find, held = FaceFinder(), deque[list[Picture]]()

    def found() -> Iterator[Face | None]:
        while run := list(islice(pictures, _STRIDE)):
            held.append(run)
            yield None if run[0] is None else find(run[0])

    for face, following in pairwise(chain(_steadied(found()), [None])):
        for step, picture in enumerate(held.popleft()):
            if face is None or picture is None:
                yield None
                continue
            goal = following if following and _overlap(face, following) else face
            box = np.add(face[:3], np.subtract(goal[:3], face[:3]) * step / _STRIDE)
            yield _crop(np.rot90(picture, face.turns), *box)


def _steadied(faces: Iterable[Face | None]) -> Iterator[Face | None]:
    """Running medians, which pass over the detector's jitter, misses and lone false alarms."""
    edge: Any = object()
    around = deque(repeat(edge, _REACH), maxlen=2 * _REACH + 1)
    for newest in chain(faces, repeat(edge, _REACH)):
        around.append(newest)
        if len(around) < 2 * _REACH + 1:
            continue
        searches = [face for face in around if face is not edge]
        found = [face for face in searches if face]
        agreeing = ([other for other in found if _overlap(face, other)] for face in found)
        most = max(agreeing, key=len, default=[])
        if 2 * len(most) < len(searches):
            yield None
        else:
            x, y, side = np.median([face[:3] for face in most], axis=0)
            yield Face(x, y, side, most[0].turns)


def _crop(picture: np.ndarray, x: float, y: float, side: float) -> Picture:
    size, centre = round(0.6 * side), (x + 0.5 * side - 0.5, y + 0.8 * side - 0.5)
    return _fit(opencv().getRectSubPix(np.ascontiguousarray(picture), (size, size), centre))


def _fit(picture: Picture) -> Picture:
    """As wide as a mouth picture, and cut or extended to its height. A blank one shows nothing."""
    if picture is None or np.ptp(picture) < 8:
        return None
    if picture.shape == (MOUTH_SIDE, MOUTH_SIDE):
        return picture
    cv2, (height, width) = opencv(), picture.shape
    height = max(round(height * MOUTH_SIDE / width), 1)
    method = cv2.INTER_AREA if width > MOUTH_SIDE else cv2.INTER_CUBIC
    resized = cv2.resize(picture, (MOUTH_SIDE, height), interpolation=method)
    return resized.take(np.arange(MOUTH_SIDE) + (height - MOUTH_SIDE) // 2, axis=0, mode="clip")
