"""Find the image that belongs to each label file, and to each name in an annotation or a list.

Many data sets use the same file names in several folders. So whole folders are paired, never single
files, and an image that is absent from its folder is missing even if another folder has its name.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import takewhile
from pathlib import Path

from engine.errors import InputError
from engine.vision.datasets.files import absolute, is_within
from engine.vision.datasets.naming import (
    image_stem,
    is_image_folder,
    is_label_folder,
    is_structural,
    subset_in,
)
from engine.wording import folded

_ByFolder = Mapping[Path, Mapping[str, list[Path]]]
"""Files by their folder, and then by the stem of the image that they are or stand for."""
_Rank = tuple[int, ...]


def own_names(folder: Path) -> tuple[str, ...]:
    """Return a folder's path without its structural names, which its twin folder would share."""
    return tuple(part.casefold() for part in folder.parts if not is_structural(part))


def subset_along(folder: Path) -> str:
    """Return the last subset that a folder's path names, in lower case."""
    return next(filter(None, map(subset_in, reversed(folder.parts))), "").casefold()


def pair_with_images(
    files: Iterable[Path],
    stem_of: Callable[[Path], str],
    images: Iterable[Path],
    preferred: Collection[Path] = (),
) -> dict[Path, list[Path]]:
    """Return the images of each file that has any. Several images differ only in their suffix.

    Pairs of folders are taken in the order of how alike their paths are, and those below
    `preferred` come first. A pair is dropped whole if it shares a name with an earlier pair.
    """
    wanted = _by_folder(files, stem_of)
    available = _by_folder(images, lambda image: image_stem(image.name))
    paired: dict[Path, list[Path]] = {}
    # For a folder and a stem, these hold the rank of the pair that took it and the other folder.
    taken_files: dict[tuple[Path, str], tuple[_Rank, Path]] = {}
    taken_images: dict[tuple[Path, str], tuple[_Rank, Path]] = {}

    def take(pairs: Iterable[tuple[Path, Path]]) -> None:
        ranked = [(_rank(source, target, preferred), source, target) for source, target in pairs]
        for rank, source, target in sorted(ranked, reverse=True):
            stems = sorted(wanted[source].keys() & available[target].keys())
            rivals = [
                (stem, folder, *taken[key, stem])
                for stem in stems
                for taken, key, folder in (
                    (taken_files, source, target),
                    (taken_images, target, source),
                )
                if (key, stem) in taken
            ]
            if rivals:
                stem, folder, rival_rank, rival = rivals[0]
                if rival_rank == rank and rival != folder:
                    raise InputError(
                        f"Both {rival} and {folder} have a file for '{stem}', and nothing says "
                        "which is meant. Give the folder of images, and with it --annotations."
                    )
                continue
            for stem in stems:
                taken_files[source, stem] = rank, target
                taken_images[target, stem] = rank, source
                paired.update(dict.fromkeys(wanted[source][stem], available[target][stem]))

    # Most folders have a twin. Taking those first spares comparing every folder with every other.
    twins = defaultdict(list)
    for folder in available:
        twins[own_names(folder), subset_along(folder)].append(folder)
    take(
        (source, target)
        for source in wanted
        for target in twins[own_names(source), subset_along(source)]
    )
    holders = defaultdict(list)
    for folder, stems in available.items():
        for stem in stems:
            if (folder, stem) not in taken_images:
                holders[stem].append(folder)
    take(
        {
            (source, target)
            for source, stems in wanted.items()
            for stem in stems
            if (source, stem) not in taken_files
            for target in holders[stem]
        }
    )
    return paired


def locate(
    names: Iterable[str],
    bases: Sequence[Path],
    images: Callable[[], Iterable[Path]],
    preferred: Collection[Path] = (),
    anywhere: bool = True,
) -> dict[str, Path]:
    """Return the image for each written name that has one.

    A name that has a folder is looked for from `bases`. Other names, and those whose folder is not
    there, are paired with `images`. An absolute path is followed only if images may be `anywhere`.
    """
    by_folder = defaultdict(list)
    for name in names:
        path = Path(name.replace("\\", "/"))
        by_folder[path.parent].append((name, path))
    found = {}
    elsewhere: dict[str, Path] = {}
    for written, entries in by_folder.items():
        for folder in _readings(written, bases, anywhere):
            there = {name: folder / path.name for name, path in entries}
            there = {name: image for name, image in there.items() if os.path.isfile(image)}
            if there:
                found.update(there)
                break
        else:
            elsewhere.update(entries)
    if elsewhere:
        used = set(found.values())
        free = (image for image in images() if image not in used)
        paired = pair_with_images(elsewhere.values(), lambda p: image_stem(p.name), free, preferred)
        for name, path in elsewhere.items():
            image = best_named(paired.get(path, []), path.name)
            if image:
                found[name] = image
    return found


def best_named(images: Sequence[Path], name: str) -> Path | None:
    """Return the image with this name among those with one stem, or else the only one."""
    for fits in (name.__eq__, lambda other: folded(other) == folded(name), bool):
        fitting = [image for image in images if fits(image.name)]
        if len(fitting) == 1:
            return fitting[0]
    return None


def _readings(written: Path, bases: Sequence[Path], anywhere: bool) -> Iterator[Path]:
    """Yield the folders that a written one may mean, the likeliest first.

    A path often starts with folders of the computer that wrote it, or with CVAT's `data/`. These
    are dropped one by one, but the name of a subset never is. A copy of a data set thus finds its
    own images before the original's.
    """
    parts = written.parts[1:] if written.is_absolute() else written.parts
    last_subset = max((n for n, part in enumerate(parts) if subset_in(part)), default=len(parts))
    for start in range(min(last_subset + 1, len(parts))):
        for base in bases:
            folder = absolute(base.joinpath(*parts[start:]))
            if os.path.isdir(folder):
                yield folder
    if written.is_absolute() and anywhere:
        yield written


def _by_folder(files: Iterable[Path], stem_of: Callable[[Path], str]) -> _ByFolder:
    found: dict[Path, dict[str, list[Path]]] = defaultdict(dict)
    for file in files:
        found[file.parent].setdefault(stem_of(file), []).append(file)
    return found


def _rank(source: Path, target: Path, preferred: Collection[Path]) -> _Rank:
    """Return a key that is higher the likelier `target` holds the images of `source`."""
    ours = own_names(source)
    theirs = own_names(target)
    from_the_end = zip(reversed(ours), reversed(theirs), strict=False)
    shared_ending = len(list(takewhile(lambda pair: pair[0] == pair[1], from_the_end)))
    return (
        is_within(target, preferred),
        shared_ending,
        subset_along(source) == subset_along(target),
        -len(ours) - len(theirs),
        sum(map(is_label_folder, source.parts)) + sum(map(is_image_folder, target.parts)),
    )
