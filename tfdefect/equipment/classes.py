"""Which classes are equipment and which are defects, inferred from their names and from the labels."""

import re
from collections.abc import Sequence

import numpy as np

from tfdefect.config import Config
from tfdefect.config.base import nearest
from tfdefect.errors import UserError
from tfdefect.ops.arrays import box_area, pairwise_intersection
from tfdefect.records import Annotations, Photo

MIN_INSIDE = 0.7  # of a box's area, for another to hold it
MIN_AREA_RATIO = 2  # of the holder's area to the box's
# So that chance overlaps make no equipment: most boxes of some class lie in others, and the holder has its share of
# them, which is more than a few unless it has few boxes itself.
MIN_HELD_SHARE, MIN_HOLDER_SHARE, FEW_BOXES = 0.5, 0.1, 4

_SOUND_WORD = re.compile(r"normal|good|intact|healthy|ok|okay|sound|undamaged|unbroken|nondefective|flawless")
_DEFECT_WORD = re.compile(
    r"(abnormal|anomal|bad|bent|blast|break(?!er)|brok|burn|chip|contamin|corro|crack|damag|defect|dirt|drop(?!per)"
    r"|erosion|explo|fail|fault|flash|foreign|ice|icing|issue|leak|loos|loss|miss|nest|pollut|punctur|rust|shatter"
    r"|spall|wear|worn).*"
)
_NEGATIONS = frozenset({"no", "non", "not", "without"})


def defect_classes_of(config: Config, class_names: Sequence[str], photos: Sequence[Photo] = ()) -> tuple[str, ...]:
    """Those that `config` names, or else the inferred ones."""
    for name in config.detect.defect_classes or ():
        if name not in class_names:
            suggestion = nearest(name, list(class_names))
            raise UserError(f"detect.defect_classes: no class '{name}'. Did you mean '{suggestion}'?")
    return config.detect.defect_classes or infer_defect_classes(class_names, photos)


def infer_defect_classes(class_names: Sequence[str], photos: Sequence[Photo] = ()) -> tuple[str, ...]:
    """All classes but the equipment: those named as sound, and those whose boxes hold the boxes of another.

    In doubt a class is a defect: one with a word for damage in its name always is, as are all if no other would be.
    """
    count = len(class_names)
    held = np.zeros((count, count))  # [i,j]: boxes of class j that lie in one of class i
    held_by_any, totals = np.zeros((2, count))
    for photo in photos:
        labels = photo.annotations.labels
        one_hot = np.equal.outer(labels, np.arange(count)) * ~photo.annotations.ignore[:, None] * 1.0
        in_class = one_hot.T @ (holds(photo.annotations) & (labels[:, None] != labels)) > 0  # [K,N]
        held += in_class @ one_hot
        held_by_any += in_class.any(axis=0) @ one_hot
        totals += one_hot.sum(axis=0)
    is_sound = np.array([_names_a_sound_part(name) for name in class_names], bool)
    is_part = (held_by_any > MIN_HELD_SHARE * totals) & ~is_sound
    is_regular = held > np.maximum(MIN_HOLDER_SHARE * totals, np.minimum(MIN_HOLDER_SHARE * totals[:, None], FEW_BOXES))
    is_holder = (is_regular & is_part).any(axis=1)
    defects = tuple(
        name
        for name, sound, holder in zip(class_names, is_sound, is_holder, strict=True)
        if not sound and (not holder or names_damage(name))
    )
    return defects or tuple(class_names)


def names_damage(name: str) -> bool:
    return any(map(_DEFECT_WORD.fullmatch, _words(name))) and not _names_a_sound_part(name)


def holds(annotations: Annotations) -> np.ndarray:
    """[N,N] bool: whether box i holds box j."""
    boxes = annotations.boxes
    areas = box_area(boxes)
    return (pairwise_intersection(np, boxes, boxes) >= MIN_INSIDE * areas) & (areas[:, None] > MIN_AREA_RATIO * areas)


def holders(annotations: Annotations, is_equipment: np.ndarray) -> np.ndarray:
    """[N] the index of the smallest box of a class in `is_equipment` [K] that holds each box, or -1."""
    candidates = holds(annotations) & (is_equipment[annotations.labels] & ~annotations.ignore)[:, None]
    areas = np.where(candidates, box_area(annotations.boxes)[:, None], np.inf)
    return np.where(candidates.any(axis=0), areas.argmin(axis=0), -1) if len(annotations) else np.zeros(0, int)


def _names_a_sound_part(name: str) -> bool:
    """True for `normal`, `good_insulator`, `No Defect` and `defect-free`; false for `not ok` and `good and broken`."""
    words = _words(name)
    verdicts = []
    for before, word, after in zip(["", *words], words, [*words[1:], ""], strict=False):
        is_negated = before in _NEGATIONS or after == "free"
        if _DEFECT_WORD.fullmatch(word):
            verdicts.append(is_negated)
        elif is_negated or _SOUND_WORD.fullmatch(word):  # `no pin` is a missing one
            verdicts.append(not is_negated)
    return bool(verdicts) and all(verdicts)


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
