"""Class folders: each image lies in or below a folder that is named after its class."""

from collections.abc import Collection, Sequence
from pathlib import Path

from engine.vision.datasets.dataset import PLAIN, Dataset, Item, Omissions
from engine.vision.datasets.naming import is_structural, role_of


def classes_of_folders(
    images: Sequence[Path], top: Path, subset_folders: Collection[Path]
) -> dict[Path, str]:
    """Return the class of each folder of images that has one.

    The classes are the first folders below `top` in which the images' paths differ. A subset's
    folder may lie above the class folders or within each of them.
    """
    paths = {}
    for folder in {image.parent for image in images}:
        chain = [each for each in (folder, *folder.parents) if top in each.parents]
        paths[folder] = [each.name for each in reversed(chain) if each not in subset_folders]
    for depth in range(max(map(len, paths.values()), default=0)):
        classes = {folder: names[depth] for folder, names in paths.items() if len(names) > depth}
        if len(set(classes.values())) > 1:
            return {} if all(map(is_structural, classes.values())) else classes
    # All images are of one class, if any folder names it.
    own = {folder: [n for n in names if not is_structural(n)] for folder, names in paths.items()}
    return {folder: names[0] for folder, names in own.items() if names}


def read_class_folders(
    images: Sequence[Path], classes: dict[Path, str], omitted: Omissions
) -> Dataset:
    numbers = {name: number for number, name in enumerate(sorted(set(classes.values())))}
    items = []
    for image in images:
        if image.parent in classes:
            items.append(Item.of(image, [(numbers[classes[image.parent]], 0, 0, 0, 0, PLAIN)]))
        else:
            omitted.problems.append(f"{image.name} is in no class's folder.")
            omitted.ignored_images += 1
    return Dataset("classes", tuple(numbers), tuple(items))


def folder_names(folder: Path) -> tuple[str, ...]:
    """Return a folder's classes in the order in which PyTorch's ImageFolder and Keras number them.

    If the folder is divided into subsets, they are the classes of its training subset.
    """
    try:
        names = sorted(each.name for each in folder.iterdir() if each.is_dir())
    except OSError:
        return ()
    names = [name for name in names if not name.startswith(".") and name != "__MACOSX"]
    if names and all(map(role_of, names)):
        return folder_names(folder / max(names, key=lambda name: role_of(name) == "training"))
    return tuple(names)
