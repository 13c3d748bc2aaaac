"""The graph on show: whose it is, which blocks are unfolded, and what is picked in it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from app.state.graph.editor import Editor
from app.state.graph.features import Features
from app.state.notices import Notices
from app.state.profile.profiles import Profiles
from app.state.variant.models import Models
from app.state.variant.recipe import Recipe
from app.state.workers import Workers
from app.worker import Compute
from engine.graph import Listing, listing_of
from engine.profiling import Group, Profile, tree_of
from engine.reports import Diagram, lay_out

FIRST_BOXES = 30
"""Blocks start unfolded as far as this many boxes allow."""


class Drawing(QObject):
    """Of the editor's draft while that is `editing`; else of a refused model, the run or the model.

    It works only while someone is watching.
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
        """That of the diagram's steps."""
        self.refused: tuple[Path, Listing] | None = None
        self.editing = False
        self.layer: int | None = None
        self.block: Group | None = None
        """What is picked: a place in the listing, or a block."""
        self._models, self._profiles, self._features = models, profiles, features
        self._editor, self._notices = editor, notices
        self._watched, self._subject = False, object()
        self._unfolded: set[str] | None = None
        self._next_profile: Profile | None = None
        self.laying_out = workers.picture_channel()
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
        self.layer, self.block = None, block
        self.picked_changed.emit()

    def pick_layer(self, layer: int) -> None:
        """And pick it everywhere else."""
        assert self.diagram
        tree, name = self.diagram.tree, self.diagram.tree.listing[layer].name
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
        """The layers whose name, kind or problem holds it."""
        word, listing = text.strip().casefold(), self.diagram.tree.listing if self.diagram else ()
        texts = (f"{x.name} {x.kind} {'unsupported' * bool(x.problem)}".casefold() for x in listing)
        return [place for place, each in enumerate(texts) if word and word in each]

    def _on_refusal(self, recipe: Recipe, listing: Listing) -> None:
        self.refused = Path(recipe.source), listing
        self._notices.reveal("Layer")
        self._follow()

    def _follow(self) -> None:
        run, model, appraisal = self._profiles.shown, self._models.model, self._editor.appraisal
        profile: Profile | None = None
        subject: object = None
        make: Callable[[], Listing]
        if self.editing and appraisal:
            subject, make = appraisal, partial(tuple, appraisal.listing)
        elif self.refused:
            subject, make = self.refused, partial(tuple, self.refused[1])
        elif run:
            subject = profile = run.profile
            make = partial(tuple, profile.network)
        elif model:
            subject, make = model.graph, partial(listing_of, model.graph)
        if self._watched and subject is not self._subject:
            self._subject, self._next_profile = subject, profile
            if subject is not None:
                own = (self.diagram.tree.listing, self._unfolded) if self.diagram else None
                self.laying_out.send(Compute(partial(_fresh, make, profile, own, self.editing)))

    def _unfold(self, keys: set[str]) -> None:
        if self.diagram and self._next_profile is self.profile:
            self._unfolded, tree = keys, self.diagram.tree
            self.laying_out.send(Compute(lambda: (lay_out(tree, keys), keys)))

    def _on_laid_out(self, answer: tuple[Diagram, set[str]]) -> None:
        before, (self.diagram, self._unfolded) = self.diagram, answer
        self.profile, tree = self._next_profile, self.diagram.tree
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
        places = [n for n, layer in enumerate(tree.listing) if layer.name in names]
        if self.editing:
            places = [min(self._editor.place + 1, len(tree.listing) - 1)]
        if places and self.layer not in places:
            self._reveal(places[0])

    def _reveal(self, layer: int) -> None:
        assert self.diagram
        self.layer, self.block = layer, None
        unfolded = self._unfolded or set()
        if hidden := self.diagram.tree.blocks_around([layer]) - unfolded:
            self._unfold(unfolded | hidden)
        self.picked_changed.emit()


def _fresh(
    make: Callable[[], Listing],
    profile: Profile | None,
    before: tuple[Listing, set[str] | None] | None,
    whole: bool,
) -> tuple[Diagram, set[str]]:
    """The same layers keep the blocks that were unfolded."""
    tree = tree_of(make(), profile.layers if profile else ())
    same = before and _names(before[0]) == _names(tree.listing) and not whole
    keys = before[1] if before and same else None
    if keys is None:
        keys = {block.key for block in tree.blocks} if whole else tree.unfolded_to(FIRST_BOXES)
    return lay_out(tree, keys), keys


def _names(listing: Listing) -> list[str]:
    return [layer.name for layer in listing]
