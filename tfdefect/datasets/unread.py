"""Files that look like labels but were not read: what to tell the user, and which photos they may belong to."""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from tfdefect.datasets.listing import Listing, head_matches, normalize_name

YOLO_LINE = rb"(?:\A|[\r\n])\W{0,4}\d+(?:\.0*)?(?:[ \t,;]+-?[\d.][\d.eE+-]*){4}"
# What `predict` writes: its tables, and CVAT's format without the project details that CVAT's own export has.
OUR_RESULTS = (
    rb"\A\W{0,4}(?:photo\W+(?:class\W+score|status\W+findings)|defect_id\W+class|copy\W+photo\W+frame)"
    rb'|(?s:<annotations>\s*<version>1.1</version>\s*<meta>\s*<task>\s*<labels>(?!.*<dumped>)(?!.*source="manual").*'
    rb'(?:<image id="-|source="auto"))'
)
_KINDS = (
    (".txt", YOLO_LINE, "look like YOLO labels: give --labels {}, and a list of class names (--classes FILE)"),
    (".json", rb'"annotation_id"', "look like Label Studio's JSON-MIN, which is not read; export the project as JSON"),
    (".json", rb'"(?:predictions|score)"\s*:', "hold a model's predictions, which are not labels"),
    (".xml .csv", OUR_RESULTS, "hold tfdefect's own predictions; correct them in a labelling tool, and export that"),
    (".xml .json .csv .tsv .jsonl .ndjson .xlsx .zip", b"", "are in no format that is read, or not in the one chosen"),
)
_MAX_WORDS = 12


def describe_unread(listing: Listing, read_folders: Collection[Path] = (), only_yolo: bool = False) -> list[str]:
    """A line for each of the folders with most such files."""
    counts, seen = Counter[tuple[str, str]](), set[Path]()
    for suffixes, pattern, advice in _KINDS[:1] if only_yolo else _KINDS:
        for file in listing.files(*suffixes.split()):
            if file not in seen and file.parent not in read_folders and head_matches(file, pattern):
                seen.add(file)
                counts[listing.name_of(file.parent), f"{file.suffix} file(s) in `{{}}/` {advice}"] += 1
    lines = [f"{count:,} {text.format(name, shlex.quote(name))}" for (name, text), count in counts.most_common(5)]
    return lines + ["There is no photo here; name their folder with --photos"] * bool(lines and not listing.photos)


def may_have_labels(unread: Iterable[Path]) -> Callable[[Path], bool]:
    """Whether a photo's name and that of an `unread` file are one, but for punctuation, zeros or words around it."""

    def phrases(file: Path) -> list[tuple[str, ...]]:
        """Every run of words in a name, the whole first."""
        words = [word.lstrip("0") for word in re.findall(r"\d+|[^\W\d_]+", normalize_name(file.stem))][:_MAX_WORDS]
        return [tuple(words[start:end]) for start in range(len(words)) for end in range(len(words), start, -1)] or [()]

    each = list(map(phrases, unread))
    wholes, parts = {runs[0] for runs in each}, {run for runs in each for run in runs}
    return lambda photo: bool(each) and ((runs := phrases(photo))[0] in parts or not wholes.isdisjoint(runs))
