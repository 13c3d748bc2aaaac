"""The diagram that is shown: its network, its unfolded blocks, and what is picked in it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from app.state.graph.comparison import ModelComparison
from app.state.graph.editor import Editor
from app.state.graph.features import Features
from app.state.notices import Notices
from app.state.profile.profiles import Profiles
from app.state.variant.models import Models
from app.state.workers import Workers
from app.worker import Compute
from engine.graph import Listing, ListingDiff, listing_of
from engine.profiling import Group, Profile, tree_of
from engine.reports import MAX_BOXES, Diagram, in_stages, lay_out
from engine.variants import Variant


@dataclass(frozen=True)
class _LaidOut:
    diagram: Diagram
    unfolded: set[str]
    is_overview: bool
    profile: Profile | None
    diff: ListingDiff | None
    is_draft: bool


class Drawing(QObject):
    """Lays out the diagram, but only while a view is watching.

    While `editing`, it draws the editor's draft. Otherwise it draws the first that exists of a
    comparison of two models, a refused model, the profile that is shown, and the open model.
    """

    changed = Signal()
    picked_changed = Signal()

    def __init__(
        self,
        models: Models,
        profiles: Profiles,
        features: Features,
        editor: Editor,
        comparison: ModelComparison,
        workers: Workers,
        notices: Notices,
    ) -> None:
        super().__init__(models)
        self.diagram: Diagram | None = None
        self.profile: Profile | None = None
        """The profile from which the diagram has its steps."""
        self.diff: ListingDiff | None = None
        """The differences between two models, if the diagram is of both."""
        self.is_overview = True
        """Whether the user has unfolded nothing, so that the whole network fits on the screen."""
        self.is_new_network = True
        """Whether the diagram has other layers than the one before it."""
        self.refused: tuple[Path, Listing] | None = None
        self.editing = False
        self.layer: int | None = None
        """The index in the listing of the picked layer, if a layer is picked."""
        self.block: Group | None = None
        self._models = models
        self._profiles = profiles
        self._features = features
        self._editor = editor
        self._comparison = comparison
        self._notices = notices
        self._watched = False
        self._subject = object()
        self._unfolded: set[str] = set()
        self._is_draft = False
        """Whether the diagram is of the editor's layers, which are always unfolded at first."""
        self._is_outdated = False
        """Whether another network is being laid out to replace this diagram."""
        self.laying_out = workers.image_channel()
        self.laying_out.answered.connect(self._on_laid_out)
        models.refused.connect(self._on_refusal)
        models.opened.connect(self.close_refused)
        for signal in models.changed, profiles.changed, editor.appraised, comparison.changed:
            signal.connect(self._follow)
        profiles.step_selected.connect(self._follow_step)
        editor.changed.connect(self._follow_step)

    @property
    def is_of_model(self) -> bool:
        """Whether its layers are those of the open model."""
        is_other = self.editing or self.refused or self.diff
        return not is_other and self._profiles.shown is self._profiles.current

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
        self._unfold(self._unfolded ^ {block.key})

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
        elif not (self.refused or self.diff):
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
        diff = None if self.editing else self._comparison.diff
        subject: object = None
        make: Callable[[], Listing]
        if self.editing and appraisal:
            subject = appraisal
            make = partial(tuple, appraisal.listing)
        elif diff:
            subject = diff
            make = partial(tuple, diff.merged)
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
            if subject is not None:
                self._is_outdated = True
                chosen = None
                if self.diagram and not (self.is_overview or self._is_draft):
                    chosen = self.diagram.tree.listing, self._unfolded
                self.laying_out.send(
                    Compute(partial(_new_diagram, make, profile, diff, chosen, self.editing))
                )

    def _unfold(self, keys: set[str]) -> None:
        if self.diagram and not self._is_outdated:
            self._unfolded = keys
            self.is_overview = False
            tree = self.diagram.tree
            profile = self.profile
            diff = self.diff
            fields = keys, not keys, profile, diff, self._is_draft
            self.laying_out.send(Compute(lambda: _LaidOut(lay_out(tree, keys, diff), *fields)))

    def _on_laid_out(self, answer: _LaidOut) -> None:
        before = self.diagram
        self._is_outdated = False
        self._unfolded = answer.unfolded
        self.diagram = answer.diagram
        self.is_overview = answer.is_overview
        self.profile = answer.profile
        self.diff = answer.diff
        tree = self.diagram.tree
        is_new = not before or before.tree is not tree
        has_same_names = before and _names(before.tree.listing) == _names(tree.listing)
        self.is_new_network = is_new and not (has_same_names and answer.is_draft == self._is_draft)
        self._is_draft = answer.is_draft
        if self.is_new_network:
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
        hidden = self.diagram.tree.blocks_around([layer]) - self._unfolded
        if hidden:
            self._unfold(self._unfolded | hidden)
        self.picked_changed.emit()


def _new_diagram(
    make: Callable[[], Listing],
    profile: Profile | None,
    diff: ListingDiff | None,
    chosen: tuple[Listing, set[str]] | None,
    is_draft: bool,
) -> _LaidOut:
    """Lay out a listing. If its layers are as before, the `chosen` blocks stay unfolded."""
    tree = tree_of(make(), profile.layers if profile else ())
    is_overview = False
    if is_draft:
        keys = {block.key for block in tree.blocks}
    else:
        tree = in_stages(tree)
        if chosen and _names(chosen[0]) == _names(tree.listing):
            keys = chosen[1]
        else:
            keys = tree.unfolded_to(MAX_BOXES)
            is_overview = not any(layer.problem for layer in tree.listing)
    return _LaidOut(lay_out(tree, keys, diff), keys, is_overview, profile, diff, is_draft)


def _names(listing: Listing) -> list[str]:
    return [layer.name for layer in listing]
