"""The Export menu's entries for the run on show."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QMenu, QWidget

from app.state.profiles import Profiles
from app.views.profiling.panel import ask_path, save_profile_chart
from app.views.widgets import action
from engine.analysis.profile import Profile
from engine.analysis.reports import write_report, write_trace

Writer = Callable[[Profile, Path], None]
FILES: dict[str, tuple[str, Writer]] = {
    "Profile as a &page (HTML)": ("profile.html", write_report),
    "Profile as JSO&N": ("profile.json", write_report),
    "Profile as CS&V": ("profile.csv", write_report),
    "&Trace for Perfetto": ("trace.json", write_trace),
}
CHARTS = {
    "layers": "Layer &bars",
    "timeline": "&Timeline",
    "roofline": "&Roofline",
    "latency": "&Latency over runs",
}


def add_exports(menu: QMenu, window: QWidget, profiles: Profiles) -> None:
    def export(text: str, ending: str, write: Writer) -> None:
        run, suffix, title = profiles.shown, Path(ending).suffix, text.replace("&", "")
        if run and (
            path := ask_path(window, profiles, title, ending, {suffix[1:].upper(): suffix})
        ):
            profiles.save(path, partial(write, run.profile))

    entries = [action(menu, f"{text}…", partial(export, text, *how)) for text, how in FILES.items()]
    menu.addSeparator()
    menu.addActions(entries)
    pictures = menu.addMenu("C&hart as PNG or SVG")
    for name, text in CHARTS.items():
        save = partial(save_profile_chart, window, profiles, name)
        pictures.addAction(action(pictures, f"{text}…", save))

    def enable() -> None:
        for entry in (*entries, pictures.menuAction()):
            entry.setEnabled(profiles.shown is not None)

    profiles.changed.connect(enable)
    enable()
