"""Where a box of one picture lies in another, if the two are shown to match there.

Insulators repeat, disc by disc and tower by tower. So a fit to features or to optical flow is only a proposal: it
stands if the pixels around the box, and more coarsely the whole of both pictures, then agree.
"""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from tfdefect.flight.previews import shrink

FEATURE_SIZE, MAX_FEATURES = 384, 400  # the longest side at which SIFT runs, and the keypoints kept
MAX_DISTANCE_RATIO = 0.8  # Lowe's test: a feature's best match against its second best
NEAREST_MATCHES, MIN_INLIERS, INLIER_PIXELS = 40, 10, 3.0
MIN_LOCAL_CORRELATION, MIN_WHOLE_CORRELATION = 0.75, 0.75
PATCH_FACTOR, MIN_PATCH = 2.5, 32  # the side of a box's surroundings: times its own, and at least in preview pixels
COMPARED_SIZE = 32  # pixels a side, at which they are compared
FLOW_GRID, MAX_FLOW_ERROR = 5, 1.5  # points a side; pixels by which one may miss its start on the way back

Transform = np.ndarray  # [2,3] affine, from one picture's pixels to another's


@dataclass(frozen=True, eq=False)
class View:
    """A picture in grey at the size of its preview. Boxes are xyxy [4] in these pixels."""

    grey: np.ndarray

    @cached_property
    def features(self) -> tuple[np.ndarray, np.ndarray]:
        """SIFT's points [N,2], and their descriptors [N,128] as unit vectors (RootSIFT)."""
        small = shrink(self.grey, FEATURE_SIZE)
        keypoints, descriptors = cv2.SIFT.create(MAX_FEATURES, contrastThreshold=0.02).detectAndCompute(small, None)
        if not keypoints:
            return np.zeros((0, 2), np.float32), np.zeros((0, 128), np.float32)
        points = cv2.KeyPoint.convert(keypoints) * (self.grey.shape[1] / small.shape[1])
        return points, np.sqrt(descriptors / np.maximum(descriptors.sum(axis=1, keepdims=True), 1))

    @cached_property
    def _pyramid(self) -> list[np.ndarray]:
        levels = [self.grey]
        while max(levels[-1].shape) > COMPARED_SIZE:
            levels.append(cv2.pyrDown(levels[-1]))
        return levels

    def sample(self, to_picture: np.ndarray) -> np.ndarray:
        """[32,32] float32 values, where the [3,3] `to_picture` takes their places; NaN outside the picture."""
        step = np.sqrt(abs(np.linalg.det(to_picture[:2, :2])))
        level = int(np.clip(np.log2(max(step, 1)), 0, len(self._pyramid) - 1))
        source, size = self._pyramid[level], (COMPARED_SIZE, COMPARED_SIZE)
        matrix, flags = to_picture[:2] / 2**level, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        values = cv2.warpAffine(source, matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
        places = matrix @ np.vstack([np.indices(size)[::-1].reshape(2, -1), np.ones(COMPARED_SIZE**2)])
        inside = ((places.T >= 0) & (source.shape[::-1] > places.T)).all(axis=1).reshape(size)
        return np.where(inside, values, np.nan).astype(np.float32)


def locate_by_features(first: View, second: View, boxes: np.ndarray) -> list[np.ndarray | None]:
    """Each of `first`'s [N,4] boxes in `second`, for pictures from different moments."""
    source, target = _matching_points(first, second)
    located: list[np.ndarray | None] = [None] * len(boxes)
    tolerance = INLIER_PIXELS * max(1, max(second.grey.shape) / FEATURE_SIZE)
    for index, box in enumerate(boxes if len(source) >= MIN_INLIERS else ()):
        # The nearest matches, as near and far things shift apart when the camera moves.
        near = np.argsort(np.linalg.norm(source - (box[:2] + box[2:]) / 2, axis=1))[:NEAREST_MATCHES]
        transform, inliers = cv2.estimateAffine2D(source[near], target[near], ransacReprojThreshold=tolerance)
        if transform is not None and inliers.sum() >= MIN_INLIERS and np.linalg.det(transform[:, :2]) > 0.01:
            located[index] = _confirmed(first, second, box, transform)
    return located


def locate_by_flow(first: View, second: View, boxes: np.ndarray) -> list[np.ndarray | None]:
    """The same for neighbouring frames, by Lucas-Kanade optical flow that is checked forwards and backwards."""
    if first.grey.shape != second.grey.shape:
        return [None] * len(boxes)
    grid = np.indices((FLOW_GRID, FLOW_GRID)).reshape(2, -1).T / (FLOW_GRID - 1)
    source = (boxes[:, None, :2] + grid * (boxes[:, None, 2:] - boxes[:, None, :2])).astype(np.float32)
    target, forwards, _ = cv2.calcOpticalFlowPyrLK(first.grey, second.grey, source.reshape(-1, 2), None, maxLevel=4)
    back, backwards, _ = cv2.calcOpticalFlowPyrLK(second.grey, first.grey, target, None, maxLevel=4)
    is_sound = (forwards & backwards).reshape(source.shape[:2]).astype(bool)
    is_sound &= np.linalg.norm(back.reshape(source.shape) - source, axis=2) <= MAX_FLOW_ERROR
    located: list[np.ndarray | None] = []
    for box, start, end, sound in zip(boxes, source, target.reshape(source.shape), is_sound, strict=True):
        transform = cv2.estimateAffinePartial2D(start[sound], end[sound])[0] if sound.sum() >= MIN_INLIERS else None
        located.append(None if transform is None else _confirmed(first, second, box, transform))
    return located


def _matching_points(first: View, second: View) -> tuple[np.ndarray, np.ndarray]:
    """[M,2] twice: features that are each other's best match, and have no rival anywhere in either picture."""
    (source, ours), (target, theirs) = first.features, second.features
    if min(len(source), len(target)) < MIN_INLIERS:
        return source[:0], target[:0]
    similarity = ours @ theirs.T
    rows, columns = np.arange(len(source)), similarity.argmax(axis=1)
    best = similarity[rows, columns]
    similarity[rows, columns] = -1
    rival = np.maximum(similarity.max(axis=1), similarity.max(axis=0)[columns])
    is_clear = 1 - best < MAX_DISTANCE_RATIO**2 * (1 - rival)  # of unit vectors, 2 − 2·product is the squared distance
    unique = np.unique(target[columns[is_clear]], axis=0, return_index=True)[1]
    return source[is_clear][unique], target[columns[is_clear]][unique]


def _confirmed(first: View, second: View, box: np.ndarray, transform: Transform) -> np.ndarray | None:
    centre, size = (box[:2] + box[2:]) / 2, box[2:] - box[:2]
    surroundings = np.maximum(PATCH_FACTOR * size, MIN_PATCH)
    whole = np.array(first.grey.shape[::-1], float)
    if (
        _correlation(first, second, transform, centre - surroundings / 2, surroundings) < MIN_LOCAL_CORRELATION
        or _correlation(first, second, transform, np.zeros(2), whole) < MIN_WHOLE_CORRELATION
    ):
        return None
    # The bounds of the ellipse in the box: those of its corners would grow with every turn.
    centre, size = transform @ [*centre, 1], np.linalg.norm(transform[:, :2] * size, axis=1)
    return np.concatenate([centre - size / 2, centre + size / 2])


def _correlation(first: View, second: View, transform: Transform, start: np.ndarray, size: np.ndarray) -> float:
    """Of a window of `first` with what `transform` takes it to, over the part that both show."""
    step = size / COMPARED_SIZE
    to_first = np.array([[step[0], 0, start[0]], [0, step[1], start[1]], [0, 0, 1]])
    values = np.stack([first.sample(to_first), second.sample(np.vstack([transform, [0, 0, 1]]) @ to_first)])
    values = values[:, np.isfinite(values).all(axis=0)]
    if values.shape[1] < COMPARED_SIZE or values.std(axis=1).min() < 0.5:
        return 0.0
    return float(np.corrcoef(values)[0, 1])
