"""The diagram that is shown: its network, its unfolded blocks, and what is picked in it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from app.state.graph.editor import Editor
from app.state.graph.features import Features
from app.state.notices import Notices
from app.state.profile.profiles import Profiles
from app.state.variant.models import Models
from app.state.workers import Workers
from app.worker import Compute
from engine.graph import Listing, listing_of
from engine.profiling import Group, Profile, tree_of
from engine.reports import Diagram, lay_out
from engine.variants import Variant

FIRST_BOXES = 30
"""Blocks start unfolded as far as this many boxes allow."""


class Drawing(QObject):
    """Lays out the diagram, but only while a view is watching.

    While `editing`, it draws the editor's draft. Otherwise it draws the first that exists of a
    refused model, the profile that is shown, and the open model.
    """

    changed = Signal()
    picked_changed = Signal()

    def __init__(
        self,
        models: Models,
        profiles: Profiles,
        features: Features,
        editor: Editor,
        workers: Workers,
        notices: Notices,
    ) -> None:
        super().__init__(models)
        self.diagram: Diagram | None = None
        self.profile: Profile | None = None
        """The profile from which the diagram has its steps."""
        self.refused: tuple[Path, Listing] | None = None
        self.editing = False
        self.layer: int | None = None
        """The index in the listing of the picked layer, if a layer is picked."""
        self.block: Group | None = None
        self._models = models
        self._profiles = profiles
        self._features = features
        self._editor = editor
        self._notices = notices
        self._watched = False
        self._subject = object()
        self._unfolded: set[str] | None = None
        self._next_profile: Profile | None = None
        self.laying_out = workers.image_channel()
        self.laying_out.answered.connect(self._on_laid_out)
        models.refused.connect(self._on_refusal)
        models.opened.connect(self.close_refused)
        for signal in models.changed, profiles.changed, editor.appraised:
            signal.connect(self._follow)
        profiles.step_selected.connect(self._follow_step)
        editor.changed.connect(self._follow_step)

    @property
    def is_of_model(self) -> bool:
        """Whether its layers are those of the open model."""
        return not (self.editing or self.refused) and self._profiles.shown is self._profiles.current

    def watch(self, watched: bool) -> None:
        self._watched = watched
        self._follow()

    def edit(self, editing: bool) -> None:
        self.editing = editing and self._editor.draft is not None
        self._follow()

    def close_refused(self) -> None:
        self.refused = None
        self._follow()

    def toggle(self, block: Group) -> None:
        self._unfold((self._unfolded or set()) ^ {block.key})

    def unfold_all(self, unfolded: bool) -> None:
        if self.diagram:
            self._unfold({block.key for block in self.diagram.tree.blocks if unfolded})

    def pick_block(self, block: Group | None) -> None:
        self.layer = None
        self.block = block
        self.picked_changed.emit()

    def pick_layer(self, layer: int) -> None:
        """Pick a layer here, and in the editor or the profile's views."""
        assert self.diagram
        tree = self.diagram.tree
        name = tree.listing[layer].name
        self._reveal(layer)
        if self.editing:
            self._editor.select(max(layer - 1, 0))
        elif self.is_of_model and name in self._features.layers:
            self._features.choose(name)
        elif not self.refused:
            self._profiles.select(
                next((s.name for s in tree.steps if name in s.source_layers), None)
            )

    def matches(self, text: str) -> list[int]:
        """Return the indices of the layers whose name or kind contains the text.

        "unsupported" also finds the layers that have a problem.
        """
        word = text.strip().casefold()
        if not (word and self.diagram):
            return []
        indices = []
        for index, layer in enumerate(self.diagram.tree.listing):
            status = "unsupported" if layer.problem else ""
            if word in f"{layer.name} {layer.kind} {status}".casefold():
                indices.append(index)
        return indices

    def _on_refusal(self, variant: Variant, listing: Listing) -> None:
        self.refused = Path(variant.source), listing
        self._notices.reveal("Layer")
        self._follow()

    def _follow(self) -> None:
        """Lay the diagram out again if what it should draw has changed."""
        shown = self._profiles.shown
        model = self._models.model
        appraisal = self._editor.appraisal
        profile: Profile | None = None
        subject: object = None
        make: Callable[[], Listing]
        if self.editing and appraisal:
            subject = appraisal
            make = partial(tuple, appraisal.listing)
        elif self.refused:
            subject = self.refused
            make = partial(tuple, self.refused[1])
        elif shown:
            profile = shown.profile
            subject = profile
            make = partial(tuple, profile.network)
        elif model:
            subject = model.graph
            make = partial(listing_of, model.graph)
        if self._watched and subject is not self._subject:
            self._subject = subject
            self._next_profile = profile
            if subject is not None:
                own = (self.diagram.tree.listing, self._unfolded) if self.diagram else None
                self.laying_out.send(
                    Compute(partial(_new_diagram, make, profile, own, self.editing))
                )

    def _unfold(self, keys: set[str]) -> None:
        if self.diagram and self._next_profile is self.profile:
            self._unfolded = keys
            tree = self.diagram.tree
            self.laying_out.send(Compute(lambda: (lay_out(tree, keys), keys)))

    def _on_laid_out(self, answer: tuple[Diagram, set[str]]) -> None:
        before = self.diagram
        self.diagram, self._unfolded = answer
        self.profile = self._next_profile
        tree = self.diagram.tree
        is_new = not before or before.tree is not tree
        if is_new and not (before and _names(before.tree.listing) == _names(tree.listing)):
            self.layer = next((n for n, x in enumerate(tree.listing) if x.problem), None)
        self.block = next((b for b in tree.blocks if self.block and b.key == self.block.key), None)
        self.changed.emit()
        if is_new:
            self._follow_step()
        self.picked_changed.emit()

    def _follow_step(self) -> None:
        if not self.diagram or (self.refused and not self.editing):
            return
        tree = self.diagram.tree
        steps = (step for step in tree.steps if step.name == self._profiles.selected)
        names = next((step.source_layers for step in steps), ())
        indices = [n for n, layer in enumerate(tree.listing) if layer.name in names]
        if self.editing:
            indices = [min(self._editor.index + 1, len(tree.listing) - 1)]
        if indices and self.layer not in indices:
            self._reveal(indices[0])

    def _reveal(self, layer: int) -> None:
        assert self.diagram
        self.layer = layer
        self.block = None
        unfolded = self._unfolded or set()
        hidden = self.diagram.tree.blocks_around([layer]) - unfolded
        if hidden:
            self._unfold(unfolded | hidden)
        self.picked_changed.emit()


def _new_diagram(
    make: Callable[[], Listing],
    profile: Profile | None,
    before: tuple[Listing, set[str] | None] | None,
    whole: bool,
) -> tuple[Diagram, set[str]]:
    """Lay out a listing. If it has the same layers as before, the same blocks are unfolded."""
    tree = tree_of(make(), profile.layers if profile else ())
    same = before and _names(before[0]) == _names(tree.listing) and not whole
    keys = before[1] if before and same else None
    if keys is None:
        keys = {block.key for block in tree.blocks} if whole else tree.unfolded_to(FIRST_BOXES)
    return lay_out(tree, keys), keys


def _names(listing: Listing) -> list[str]:
    return [layer.name for layer in listing]
