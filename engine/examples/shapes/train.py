"""Train the `shapes` detector and draw its samples, in a few minutes on one core. Needs PyTorch.

python -m engine.examples.shapes.train
"""

from pathlib import Path

import cv2
import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from engine.examples.shapes.images import LABELS, draw_image
from engine.graph.ops import Array

FOLDER = Path(__file__).parent
SIZE = 128
"""The width and height of the network's input."""
GRID = 8
"""The number of cells along each axis of the output."""
IMAGE_COUNT = 10_000
STEPS = 3_500
BATCH = 32
SAMPLE_SEEDS = (516, 268, 323, 584)

CLUTTER_ONLY_FRACTION = 0.2
CLUTTER_BLENDED_FRACTION = 0.1
OWN_CELL_DISTANCE = 0.55
"""A cell must detect a shape whose centre is within this many cells of its own."""
NEAR_CELL_DISTANCE = 1.0


def _block(channels: int, filters: int, kernel: int, stride: int = 1, groups: int = 1) -> nn.Module:
    conv = nn.Conv2d(channels, filters, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(filters), nn.ReLU(inplace=True))


class Detector(nn.Module):
    """The network of shapes.toml, up to its two heads."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(_block(3, 16, 3, 2), _block(16, 32, 3, 2), nn.MaxPool2d(2))
        self.body = nn.Sequential(_block(32, 48, 3), _block(48, 64, 3, 2), _block(64, 64, 3))
        self.mix = nn.Sequential(_block(64, 96, 1), _block(96, 96, 3, groups=96), _block(96, 64, 1))
        self.neck = _block(64, 64, 3)
        self.boxes = nn.Conv2d(64, 4, 1)
        self.scores = nn.Conv2d(64, 1 + len(LABELS), 1)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        x = self.body(self.stem(x))
        x = self.neck(x + self.mix(x))
        return self.boxes(x).permute(0, 2, 3, 1), self.scores(x).permute(0, 2, 3, 1)


def _clutter(rng: np.random.Generator) -> Array:
    """Return an image of ragged, grainy patches, which teaches the detector to ignore photos."""

    def noise(channels: int) -> Array:
        octaves = (rng.normal(size=(size, size, channels)) / size**0.5 for size in (3, 8, 24, 64))
        resized = [cv2.resize(o, (SIZE, SIZE), interpolation=cv2.INTER_CUBIC) for o in octaves]
        return np.sum(resized, 0).reshape(SIZE, SIZE, channels)

    count = rng.integers(3, 120)
    colours = rng.uniform(0, 255, (count, 1)) + rng.normal(0, rng.uniform(5, 70), (count, 3))
    image = np.full((SIZE, SIZE, 3), colours[0].clip(0, 255), np.uint8)
    for rank, colour in enumerate(colours[1:].tolist(), 1):
        centre = rng.integers(0, SIZE, 2)
        axes = rng.uniform(0.1, 1, 2) * 150 / rank**0.6
        cv2.ellipse(image, (centre.tolist(), axes.tolist(), rng.uniform(0, 180)), colour, -1)
    warp = np.dstack(np.meshgrid(range(SIZE), range(SIZE))) + noise(2) * rng.uniform(2, 8)
    ragged = cv2.remap(
        image, warp.astype(np.float32), None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT
    )
    return (ragged + noise(1) * rng.uniform(5, 50) + noise(3) * 8).clip(0, 255).astype(np.uint8)


def _example(rng: np.random.Generator) -> tuple[Array, Array]:
    """Return a training image, and a target for each cell that describes its nearest shape.

    A target holds the centre's x and y relative to the cell, the square roots of the width and
    height, the label, and the distance from the cell's centre.
    """
    width, height = rng.integers(SIZE, SIZE * 3 // 2, 2)
    image, shapes = draw_image(rng, width, height)
    image = cv2.resize(image, (SIZE, SIZE), interpolation=cv2.INTER_AREA)
    chance = rng.random()
    if chance < CLUTTER_ONLY_FRACTION:
        image = _clutter(rng)
        shapes = shapes[:0]
    elif chance < CLUTTER_ONLY_FRACTION + CLUTTER_BLENDED_FRACTION:
        image = cv2.addWeighted(image, 0.85, _clutter(rng), 0.15, 0)
    corners = np.dstack(np.meshgrid(range(GRID), range(GRID)))
    cells = np.full((GRID, GRID, 6), GRID, np.float32)
    for label, *box in shapes:
        low, high = np.reshape(box, (2, 2)) / (width, height)
        centre = (low + high) / 2 * GRID - corners
        distance = np.abs(centre - 0.5).max(2)
        rest = np.broadcast_to([*np.sqrt(high - low), label], (GRID, GRID, 3))
        nearer = distance < cells[..., 5]
        cells[nearer] = np.dstack([centre, rest, distance])[nearer]
    return image, cells


def _loss(boxes: Tensor, scores: Tensor, cells: Tensor) -> Tensor:
    """Return a weighted sum of the losses for the boxes, the confidence and the classes.

    The cells next to a shape's own learn its box and class too, but their confidence is not judged.
    """
    holds = cells[..., 5] <= OWN_CELL_DISTANCE
    near = cells[..., 5] <= NEAR_CELL_DISTANCE
    judged = holds | ~near
    classes = nn.functional.one_hot(cells[near][:, 4].long(), len(LABELS)).float()
    box_error = (boxes[near] - cells[near][:, :4]).abs() * torch.tensor([1, 1, 5, 5])
    confidence_loss = cross_entropy(scores[judged][:, 0], holds[judged].float())
    class_loss = cross_entropy(scores[near][:, 1:], classes)
    return 2 * box_error.mean() + 5 * confidence_loss + 2 * class_loss


def train() -> Detector:
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    examples = zip(*(_example(rng) for _ in range(IMAGE_COUNT)), strict=True)
    images, cells = (torch.from_numpy(np.stack(part)) for part in examples)
    detector = Detector()
    optimiser = torch.optim.AdamW(detector.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 6e-3, STEPS, pct_start=0.1)
    for step in range(STEPS):
        chosen = torch.randint(IMAGE_COUNT, (BATCH,))
        x = images[chosen].permute(0, 3, 1, 2) / 255
        x = x * (0.7 + 0.3 * torch.rand(BATCH, 3, 1, 1)) + 0.1 * torch.rand(BATCH, 3, 1, 1)
        boxes, scores = detector(x)
        loss = _loss(boxes, scores, cells[chosen])
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        if step % 100 == 0:
            print(f"step {step} of {STEPS}: loss {loss.item():.3f}", flush=True)
    return detector


def draw_samples() -> None:
    for number, seed in enumerate(SAMPLE_SEEDS, 1):
        image, _ = draw_image(np.random.default_rng(seed), 1920, 1440)
        image = cv2.resize(image, (960, 720), interpolation=cv2.INTER_AREA)
        _, encoded = cv2.imencode(".jpg", image[..., ::-1])
        (FOLDER / f"shapes-{number}.jpg").write_bytes(encoded.tobytes())


if __name__ == "__main__":
    state = train().state_dict()
    tensors = {name: tensor.contiguous() for name, tensor in state.items() if tensor.ndim}
    save_file(tensors, FOLDER / "shapes.safetensors")
    draw_samples()
