"""The light and dark themes, and icons that follow the current theme."""

from dataclasses import asdict, dataclass
from pathlib import Path
from string import Template

import qtawesome
from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QGuiApplication, QIcon, QPalette
from PySide6.QtWidgets import QApplication

FOLDER = Path(__file__).parent
SCHEMES = ("system", "light", "dark")


@dataclass(frozen=True)
class Colours:
    """The colours of one theme, each as `#rrggbb`."""

    window: str
    base: str
    raised: str
    canvas: str
    line: str
    text: str
    muted: str
    accent: str
    on_accent: str
    selection: str
    good: str
    warning: str
    error: str
    warning_wash: str
    error_wash: str


LIGHT = Colours(
    window="#f3f4f6", base="#ffffff", raised="#e7e9ed", canvas="#e2e5ea", line="#d3d7de",
    text="#1c2129", muted="#5d6673", accent="#0067b0", on_accent="#ffffff", selection="#d5e8f8",
    good="#00785a", warning="#8f5f00", error="#b8420b", warning_wash="#fdf1d3",
    error_wash="#fde4d9",
)  # fmt: skip
DARK = Colours(
    window="#22262c", base="#1a1d22", raised="#30353d", canvas="#121417", line="#3a4049",
    text="#e4e7eb", muted="#9aa3af", accent="#56b4e9", on_accent="#0d1b26", selection="#1f3d55",
    good="#3cc79f", warning="#f0b840", error="#ff9466", warning_wash="#40351a",
    error_wash="#48291e",
)  # fmt: skip

_ICON_COLOURS = {role: QColor() for role in ("text", "muted", "accent", "good", "warning", "error")}
"""Icons keep references to these objects, so changing one recolours every icon that uses it."""


def colours() -> Colours:
    """Return the current theme's colours. Widgets that paint themselves call it on each paint."""
    return DARK if QGuiApplication.palette().window().color().lightness() < 128 else LIGHT


def icon(name: str, role: str = "text") -> QIcon:
    """Return a Material Design icon whose colour follows the theme."""
    return qtawesome.icon(
        f"mdi6.{name}", color=_ICON_COLOURS[role], color_disabled=QColor(128, 134, 144, 130)
    )


def app_icon() -> QIcon:
    return QIcon(str(FOLDER / "icon.svg"))


def apply(scheme: str = "system") -> None:
    """Give the whole application one of `SCHEMES`."""
    app = QApplication.instance()
    assert isinstance(app, QApplication)
    system_is_dark = app.styleHints().colorScheme() == Qt.ColorScheme.Dark
    chosen = DARK if scheme == "dark" or (scheme == "system" and system_is_dark) else LIGHT
    sheet = Template((FOLDER / "theme.qss").read_text(encoding="utf-8"))
    styles = sheet.substitute(asdict(chosen), folder=FOLDER.as_posix())
    if styles == app.styleSheet():
        return
    for role, colour in _ICON_COLOURS.items():
        colour.setRgb(QColor(getattr(chosen, role)).rgb())
    if not app.styleSheet():
        app.setStyle("Fusion")
    app.setPalette(_palette(chosen))
    app.setStyleSheet(styles)


def _palette(chosen: Colours) -> QPalette:
    palette = QPalette(QColor(chosen.raised), QColor(chosen.window))
    role = QPalette.ColorRole
    for colour, roles in {
        chosen.base: (role.Base, role.ToolTipBase),
        chosen.text: (role.Text, role.WindowText, role.ButtonText, role.ToolTipText),
        chosen.muted: (role.PlaceholderText,),
        chosen.accent: (role.Highlight, role.Accent, role.Link),
        chosen.on_accent: (role.HighlightedText,),
    }.items():
        for each in roles:
            palette.setColor(each, QColor(colour))
    palette.setColor(role.AlternateBase, QColor(chosen.window))
    faded = QColor(chosen.muted)
    faded.setAlpha(150)
    for each in (role.Text, role.WindowText, role.ButtonText):
        palette.setColor(QPalette.ColorGroup.Disabled, each, faded)
    return palette
