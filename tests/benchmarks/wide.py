"""Networks of other kinds than the five, from timm and torchvision, with seeded weights."""

import warnings

import timm
import torch
import torchvision
from timm.utils.model import reparameterize_model


class Segmenter(torch.nn.Module):
    def __init__(self):
        super().__init__()
        make = torchvision.models.segmentation.deeplabv3_mobilenet_v3_large
        self.net = make(weights_backbone=None, num_classes=4)

    def forward(self, x):
        return self.net(x)["out"]


def build(name):
    """Any of timm's, and its input's shape. Its batch norms fit noise, so values stay in range."""
    torch.manual_seed(4711)
    if name == "deeplabv3":
        net, shape = Segmenter(), (3, 512, 512)
    else:
        net = reparameterize_model(timm.create_model(name))
        shape = net.pretrained_cfg["input_size"]
    net.requires_grad_(False)
    for module in net.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
            module.weight.fill_(0.5)
    net.train()(torch.rand(4, *shape))
    return net.eval(), shape


def export(name, path):
    net, shape = build(name)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(net, (torch.rand(1, *shape),), path, opset_version=17, dynamo=False)
