"""The blocks that set each family of networks apart, through both of PyTorch's exporters."""

import numpy as np
import pytest

from engine.formats.onnx import read_onnx
from engine.graph.passes.batching import with_batch
from engine.graph.reference import evaluate, relative_error

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional


class Families(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.Hardswish())
        self.excite = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(8, 8, 1), nn.Hardsigmoid())
        self.branch = nn.Sequential(nn.Conv2d(4, 4, (1, 5), padding=(0, 2)), nn.PReLU(4))
        self.depthwise = nn.Conv2d(8, 8, 7, padding=3, groups=8, padding_mode="reflect")
        self.mlp = nn.Sequential(nn.LayerNorm(8), nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 8))
        self.down = nn.Sequential(nn.MaxPool2d(3, 2, ceil_mode=True), nn.GroupNorm(2, 8), nn.Mish())
        self.up = nn.Sequential(nn.ConvTranspose2d(8, 8, 2, 2), nn.InstanceNorm2d(8), nn.SiLU())
        self.qkv = nn.Conv2d(8, 24, 1)
        self.attention = nn.MultiheadAttention(8, 2, batch_first=True)
        self.head = nn.Sequential(
            nn.AvgPool2d((4, 6)), nn.Flatten(), nn.Dropout(), nn.Linear(32, 5)
        )

    def forward(self, x):
        x = self.stem(x)
        x = x * self.excite(x)
        batch, channels, height, width = x.shape
        left, right = x.chunk(2, 1)
        shuffled = torch.cat([left, self.branch(right)], 1).view(batch, 2, -1, height, width)
        x = shuffled.transpose(1, 2).reshape(batch, channels, height, width)
        x = x + self.mlp(self.depthwise(x).permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
        small = self.down(x)
        wide = F.interpolate(small, size=(height, width), mode="bilinear", align_corners=True)
        mask = F.pixel_shuffle(torch.cat([self.up(small), wide], 1), 2)
        q, k, v = self.qkv(x).view(batch, 2, 12, -1).split(4, 2)
        attended = (v @ (q.transpose(2, 3) @ k).softmax(-1).transpose(2, 3)).reshape(x.shape)
        tokens = small.flatten(2).transpose(1, 2)
        table = self.attention(tokens, tokens, tokens)[0].clone()
        table[..., :2] = table[..., :2].sigmoid() * 2
        return (
            self.head(attended),
            F.pad(mask, (1, 0, -1, 2)),
            F.normalize(F.softplus(table), dim=-1),
        )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("dynamo", "opset"), [(False, 14), (False, 17), (False, 20), (True, None)])
def test_an_export_matches_pytorch(tmp_path, dynamo, opset):
    if dynamo:
        pytest.importorskip("onnxscript")
    torch.manual_seed(0)
    network, x = Families().eval(), torch.rand(3, 3, 16, 24)
    torch.onnx.export(network, (x[:1],), tmp_path / "net.onnx", dynamo=dynamo, opset_version=opset)
    graph = read_onnx(tmp_path / "net.onnx").graph
    for items in (1, 3):
        outputs = evaluate(with_batch(graph, items), x[:items].numpy())
        for actual, expected in zip(outputs, network(x[:items]), strict=True):
            assert actual.shape == expected.shape
            assert relative_error(actual, np.asarray(expected.detach())) < 1e-4
