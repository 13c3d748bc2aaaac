"""Paint a prediction's figures. Shapes follow the zoom; lines, dots and text do not."""

from collections.abc import Sequence

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QImage, QPainter, QPainterPath, QPen, QPolygonF, QTransform

from app.widgets.pixels import to_image
from engine.colours import text_colour_on
from engine.vision import Area, Box, Figure, Grid, Outline, Raster, Scale, Skeleton, place_caption

MAX_CAPTIONS = 60
_HALO = QColor(0, 0, 0, 70)
_OVERLAP = QColor(255, 255, 255, 36)
_GRID_SHADOW = QColor(0, 0, 0, 150)


class Painting:
    """A prediction's figures, converted to Qt's types.

    In the methods that paint, `view` maps image coordinates to screen coordinates.
    """

    def __init__(self, figures: Sequence[Figure] = ()) -> None:
        self.outlines = {each.finding: each for each in figures if isinstance(each, Outline)}
        self.areas = {a.finding: (_path(a), a.colour) for a in figures if isinstance(a, Area)}
        self.skeletons = [each for each in figures if isinstance(each, Skeleton)]
        self.rasters = [(to_image(r.pixels), r) for r in figures if isinstance(r, Raster)]
        self._scales = [each for each in figures if isinstance(each, Scale)]
        self.captions: dict[int, QRectF] = {}
        """The screen rectangle in which each detection's caption was last drawn."""

    @property
    def translucent(self) -> bool:
        return bool(self.areas) or any(raster.translucent for _, raster in self.rasters)

    @property
    def has_output_image(self) -> bool:
        """Whether the prediction has an opaque output image, to show beside the input."""
        return any(not raster.translucent for _, raster in self.rasters)

    def finding_at(self, point: QPointF) -> int | None:
        """Return the smallest detection whose mask, or failing that whose box, has the point."""
        paths = {n: path for n, (path, _) in self.areas.items() if path.contains(point)}
        boxes = {n: _polygon(outline) for n, outline in self.outlines.items()}
        boxes = {n: p for n, p in boxes.items() if p.containsPoint(point, Qt.FillRule.OddEvenFill)}
        sizes = {n: shape.boundingRect() for n, shape in (paths or boxes).items()}
        return min(sizes, key=lambda n: sizes[n].width() * sizes[n].height(), default=None)

    def paint_areas(
        self, painter: QPainter, view: QTransform, picked: int | None, opacity: float
    ) -> None:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for n, (path, colour) in sorted(self.areas.items(), key=lambda a: (a[0] == picked, -a[0])):
            shown = view.map(path)
            dimmed = 1 if picked in (None, n) else 0.35
            painter.setOpacity(opacity * dimmed)
            painter.fillPath(shown, QColor(*colour))
            painter.setOpacity(dimmed * min(4 * opacity, 1))
            # Qt strokes a line of more than one pixel's width many times more slowly.
            painter.strokePath(shown, QPen(QColor("white") if n == picked else QColor(*colour), 1))
        painter.setOpacity(1)

    def paint_lines(
        self,
        painter: QPainter,
        view: QTransform,
        picked: int | None,
        visible: QRectF,
        captioned: bool,
    ) -> None:
        shapes = [(n, view.map(_polygon(outline))) for n, outline in self.outlines.items()]
        shapes = [(n, shape) for n, shape in shapes if shape.boundingRect().intersects(visible)]
        shapes.sort(key=lambda each: (each[0] == picked, -each[0]))
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, len(shapes) <= 5 * MAX_CAPTIONS)
        for n, shape in shapes:
            painter.setOpacity(1 if picked in (None, n) else 0.45)
            width = 3 if n == picked else 2
            for pen in (
                QPen(QColor("white") if n == picked else _HALO, width + 2),
                QPen(QColor(*self.outlines[n].colour), width),
            ):
                painter.setPen(pen)
                painter.drawPolygon(shape)
        for skeleton in self.skeletons:
            painter.setOpacity(1 if picked in (None, skeleton.finding) else 0.45)
            _paint_skeleton(painter, view, skeleton)
        labelled = [(n, s.boundingRect()) for n, s in shapes[::-1] if captioned or n == picked]
        self._paint_captions(painter, labelled[:MAX_CAPTIONS], picked, visible)
        for scale in self._scales:
            _paint_scale(painter, scale, visible)

    def _paint_captions(
        self,
        painter: QPainter,
        boxes: list[tuple[int, QRectF]],
        picked: int | None,
        visible: QRectF,
    ) -> None:
        """Draw captions in order of score. A caption for which there is no room is omitted."""
        metrics = painter.fontMetrics()
        taken = list[Box]()
        self.captions = {}
        for n, area in boxes:
            outline = self.outlines[n]
            text = metrics.elidedText(outline.caption, Qt.TextElideMode.ElideMiddle, 220)
            size = metrics.horizontalAdvance(text) + 8, metrics.height() + 2
            if text and (found := place_caption(_edges(area), *size, _edges(visible), taken)):
                self.captions[n] = caption_area = rectangle(found)
                painter.setOpacity(1 if picked in (None, n) else 0.75)
                painter.fillRect(caption_area, QColor(*outline.colour))
                painter.setOpacity(1)
                painter.setPen(QColor(text_colour_on(*outline.colour)))
                painter.drawText(caption_area, Qt.AlignmentFlag.AlignCenter, text)


def rectangle(box: Box) -> QRectF:
    return QRectF(QPointF(*box[:2]), QPointF(*box[2:]))


def paint_grid(painter: QPainter, view: QTransform, grid: Grid, visible: QRectF) -> None:
    """Draw the edges of the tiles, and lighten the bands in which two of them overlap."""
    width, height = grid.image_size
    bands = [QRectF(start, 0, end - start, height) for start, end in grid.columns.overlaps()]
    bands += [QRectF(0, start, width, end - start) for start, end in grid.rows.overlaps()]
    painter.save()
    painter.setClipRect(visible)
    painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
    # Dashing a line takes time for all of its length, so each band is cut to the view first.
    around = visible.adjusted(-2, -2, 2, 2)
    for band in bands:
        shown = view.mapRect(band.adjusted(0, 0, 1e-3, 1e-3)).intersected(around)
        if not shown.isNull():
            painter.fillRect(shown, _OVERLAP)
            for pen in QPen(_GRID_SHADOW, 1), QPen(QColor("white"), 1, Qt.PenStyle.DashLine):
                painter.setPen(pen)
                painter.drawRect(shown)
    painter.restore()


def _paint_skeleton(painter: QPainter, view: QTransform, skeleton: Skeleton) -> None:
    line_width, radius = (1.5, 1.2) if skeleton.is_fine else (3, 3)
    for start, end, colour in skeleton.bones:
        for pen_colour, width in (_HALO, line_width + 2), (QColor(*colour), line_width):
            painter.setPen(QPen(pen_colour, width, c=Qt.PenCapStyle.RoundCap))
            painter.drawLine(view.map(QPointF(*start)), view.map(QPointF(*end)))
    painter.setPen(QPen(_HALO if skeleton.is_fine else QColor("black"), 1))
    painter.setBrush(QColor("white"))
    for joint in skeleton.joints:
        painter.drawEllipse(view.map(QPointF(*joint)), radius, radius)
    painter.setBrush(Qt.BrushStyle.NoBrush)


def _paint_scale(painter: QPainter, scale: Scale, visible: QRectF) -> None:
    height = painter.fontMetrics().height() + 4
    flags = Qt.AlignmentFlag
    bar = QRectF(
        visible.left() + 8, visible.bottom() - height - 8, min(240, visible.width() - 16), height
    )
    ramp: QImage = to_image(scale.colours[None])
    painter.setOpacity(1)
    painter.drawImage(bar, ramp)
    painter.setPen(QColor("white"))
    painter.drawRect(bar)
    for text, end, alignment in (scale.low, 0, flags.AlignLeft), (scale.high, -1, flags.AlignRight):
        painter.setPen(QColor(text_colour_on(*scale.colours[end].tolist())))
        painter.drawText(bar.adjusted(5, 0, -5, 0), alignment | flags.AlignVCenter, text)


def _path(area: Area) -> QPainterPath:
    from pyqtgraph.functions import create_qpolygonf, ndarray_from_qpolygonf

    path = QPainterPath()
    for ring in area.rings:
        polygon = create_qpolygonf(len(ring))
        ndarray_from_qpolygonf(polygon)[:] = ring
        path.addPolygon(polygon)
    return path


def _polygon(outline: Outline) -> QPolygonF:
    return QPolygonF([QPointF(*point) for point in outline.points])


def _edges(area: QRectF) -> Box:
    return round(area.left()) - 1, round(area.top()), round(area.right()) + 1, round(area.bottom())
