"""The table of variants, and the commands for the row that is picked."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeySequence
from PySide6.QtWidgets import QLineEdit, QMenu

from app.session import Session
from app.views.files import Files
from app.widgets.basics import Panel, action, label, menu_button, named, switch, tool
from app.widgets.layouts import column, row
from app.widgets.table import TableView
from engine.reports import decision
from engine.variants import ComparedVariant, Measurement, variants_table

_HINT = (
    "Every variant that you open or that Optimize tries is listed here, and so is every report "
    "that you drop on the window."
)


class VariantsView(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__("scale-balance", "No variants yet", _HINT)
        self._session = session
        self._list = session.variant_list
        self._rows: list[ComparedVariant] = []
        self._drawn: object = None
        self._named: Measurement | None = None
        files = Files(self, session)
        self.table = TableView()
        self.advice = label(wrap=True)
        self.name = named(QLineEdit(placeholderText="Name it"), "Name")
        self.name.setFixedWidth(130)
        self.name.editingFinished.connect(self._rename)

        hint = "Open this variant in every workspace"
        self.use = action(self, "Use", self._use, icon="swap-horizontal", hint=hint)
        hint = "Compare every variant with this one, also those of other models"
        self.pin = switch(action(self, "Baseline", self._pin, icon="pin-outline", hint=hint))
        hint = "Show its answers beside the open variant's, in Predict"
        self.beside = action(self, "Compare answers", self._compare, icon="compare", hint=hint)
        self.profile = action(self, "Show its profile", self._show_profile, icon="chart-bar")
        delete = QKeySequence.StandardKey.Delete
        self.remove = action(
            self.table, "&Remove", self._remove, icon="delete-outline", keys=delete
        )
        self.remove.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
        self.rest = action(self, "", self._evaluate_rest, icon="play-outline")
        self.every = switch(action(self, "List every measurement", self._list_every))
        self.page = action(self, "Save the scores as a page…", files.save_decision)
        self._open_report = action(self, "Open a report…", files.open_reports)
        menu = QMenu(self)
        menu.addActions([self.profile, self.remove])
        menu.addSeparator()
        menu.addActions([self.rest, self.every, self.page, self._open_report])
        self.table.addActions([self.use, self.pin, self.beside, self.profile, self.remove])

        commands = [tool(each, text=True) for each in (self.use, self.pin, self.beside)]
        top = row(*commands, self.name, None, menu_button(menu, "More", "dots-horizontal"))
        head = column(top, self.advice, spacing=2)
        head.setContentsMargins(8, 4, 8, 2)
        body = column(head, self.table, spacing=0)
        body.setStretch(1, 1)
        self.set_content(body)
        self.table.row_picked.connect(lambda index: self._list.pick(self._rows[index]))
        self._list.changed.connect(self._refresh)

    def on_visibility_changed(self) -> None:
        self._refresh()

    def _refresh(self) -> None:
        if not self.watched:
            return
        self._rows = self._list.rows
        if not self._rows:
            return self.show_empty("No variants yet", _HINT, self._open_report)
        roles = [self._list.role_of(each) for each in self._rows]
        target_ms = self._session.profiles.target_ms
        if (self._rows, roles, target_ms) != self._drawn:
            self._drawn = self._rows, roles, target_ms
            self.table.set_table(variants_table(self._rows, roles, target_ms))
            self.advice.setText(self._advice())
            self.advice.setVisible(bool(self.advice.text()))
        picked = self._list.picked
        self.table.select_row(self._rows.index(picked) if picked else None)
        self._offer_commands(picked.measurement if picked else None)
        self.show_content()

    def _advice(self) -> str:
        """Say which of the variants that the user has evaluated to take, if no search has run."""
        if any(each.measurement.search for each in self._rows):
            return ""
        rows = [each for each in self._rows if each.is_baseline or each.change is not None]
        profiles = [self._session.profiles.with_target(each.measurement) for each in rows]
        if len(rows) < 2 or not all(each.score for each in profiles):
            return ""
        numbers = [each.measurement.number for each in rows]
        return " ".join(decision(profiles, [each.name for each in rows], numbers)[:2])

    def _offer_commands(self, picked: Measurement | None) -> None:
        session = self._session
        self.name.setEnabled(picked is not None)
        if not self.name.isModified():
            self.name.setText(picked.name if picked else "")
            self._named = picked
        for command in self.pin, self.profile, self.remove:
            command.setEnabled(picked is not None)
        self.pin.setChecked(picked is not None and picked is session.profiles.baseline)
        is_other = bool(picked and picked.variant and not session.active.is_at(picked.variant))
        for command in self.use, self.beside:
            command.setEnabled(is_other and not session.optimizer.running)
        evaluating = session.evaluating
        waiting = len(evaluating.unscored) if evaluating.dataset and not evaluating.running else 0
        self.rest.setText(f"Evaluate this model's other variants ({waiting})")
        self.rest.setEnabled(waiting > 0)
        self.page.setEnabled(bool(evaluating.measurements))

    @property
    def _picked(self) -> Measurement | None:
        return self._list.picked.measurement if self._list.picked else None

    def _use(self) -> None:
        if self._picked and self._picked.variant:
            self._session.active.use(self._picked.variant)

    def _pin(self) -> None:
        self._session.profiles.pin(self._picked if self.pin.isChecked() else None)

    def _compare(self) -> None:
        self._session.contrast.choose(self._picked)
        self._session.notices.reveal("Image")

    def _show_profile(self) -> None:
        self._session.profiles.show(self._picked)
        self._session.notices.reveal("Layers")

    def _rename(self) -> None:
        if self.name.isModified() and self._named:
            self.name.setModified(False)
            self._session.profiles.amend(self._named, name=self.name.text().strip())

    def _remove(self) -> None:
        if self._list.picked:
            self._list.remove(self._list.picked)

    def _evaluate_rest(self) -> None:
        self._session.evaluating.start_each(self._session.evaluating.unscored)

    def _list_every(self) -> None:
        self._list.list_every_measurement(self.every.isChecked())
