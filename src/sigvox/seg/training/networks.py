"""The networks. Each turns (batch, 1, side, side) grey levels into a map of logits, and one for "anything there?"."""

from __future__ import annotations

import logging
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from sigvox.core.errors import SigvoxError, require
from sigvox.seg.training.settings import ENCODERS


class Network(nn.Module):
    """A body, which gives the logits and its deepest features, between standardisation and the presence head."""

    def __init__(self, architecture: str, *, imagenet: bool = False) -> None:
        super().__init__()
        if architecture == "attention":
            self.body: nn.Module = _AttentionUNet()
        else:
            logging.getLogger("timm").setLevel(logging.ERROR)  # it lists the classifier's weights, which go unused
            try:
                self.body = (_Small if architecture == "small" else _UNet)(ENCODERS[architecture], imagenet)
            except OSError as error:
                raise SigvoxError(
                    f"timm/{ENCODERS[architecture]}: cannot be fetched from the model hub: connect once, or start from "
                    "'random' or from a preset"
                ) from error
        # Most pixels are outside, and learning so would take hundreds of steps.
        body: Any = self.body
        last: Any = [layer for layer in body.modules() if isinstance(layer, nn.Conv2d)][-1]
        nn.init.constant_(last.bias, -2)
        self.presence = nn.Conv2d(2 * body.depth, 1, 1)

    def forward(self, square: Tensor) -> tuple[Tensor, Tensor]:
        centred = square - square.mean((2, 3), keepdim=True)
        logits, deepest = self.body(centred / (centred.square().mean((2, 3), keepdim=True) + 4e-4).sqrt())
        pooled = torch.cat([deepest.mean((2, 3), keepdim=True), deepest.amax((2, 3), keepdim=True)], 1)
        return logits, self.presence(pooled)


def _block(inputs: int, outputs: int, kernel: int = 3) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def _doubled(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2.0)


class _Small(nn.Module):
    """A mobile encoder under a thin feature pyramid, which stops at a quarter of the resolution.

    A stock U-Net spends most of its time in the two finest levels of its decoder, where speckle says little.
    """

    depth = 64

    def __init__(self, encoder: str, imagenet: bool) -> None:
        super().__init__()
        timm = require("timm", extra="seg", purpose="training a segmenter")
        full = timm.create_model(encoder, pretrained=imagenet, in_chans=1, features_only=True)
        self.stem = nn.Sequential(full.conv_stem, full.bn1, full.act1)
        self.stages = full.blocks[:-1]  # the last only widens the features for a classifier
        with torch.no_grad():
            channels = [features.shape[1] for features in self.eval()._pyramid(torch.zeros(1, 1, 64, 64))]
        widths = (96, self.depth, 48, 32)
        self.sideways = nn.ModuleList(_block(*pair, 1) for pair in zip(channels, widths, strict=True))
        self.context = nn.Conv2d(widths[0], widths[0], 1)
        self.narrow = nn.ModuleList(_block(*pair) for pair in pairwise(widths))
        self.head = nn.Sequential(_block(widths[-1], 16), nn.Conv2d(16, 1, 1))

    def _pyramid(self, image: Tensor) -> list[Tensor]:
        """The last features at each of the four coarsest scales, coarsest first."""
        found, features = [], self.stem(image)
        for stage in self.stages:
            if (deeper := stage(features)).shape[-1] < features.shape[-1]:
                found.append(features)
            features = deeper
        return [features, *found[:-4:-1]]

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        features, *skips = (side(level) for side, level in zip(self.sideways, self._pyramid(image), strict=True))
        features, narrowed = features + self.context(features.amax((2, 3), keepdim=True)), []
        for narrow, skip in zip(self.narrow, skips, strict=True):
            narrowed.append(narrow(features))
            features = _doubled(narrowed[-1]) + skip
        return self.head(features), narrowed[0]


class _UNet(nn.Module):
    """The stock U-Net of segmentation-models-pytorch."""

    def __init__(self, encoder: str, imagenet: bool) -> None:
        super().__init__()
        smp = require("segmentation_models_pytorch", extra="seg", purpose="training a segmenter")
        self.unet = smp.Unet(f"tu-{encoder}", encoder_weights=imagenet or None, in_channels=1)
        self.depth = self.unet.encoder.out_channels[-1]

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        features = self.unet.encoder(image)
        return self.unet.segmentation_head(self.unet.decoder(features)), features[-1]


class _AttentionUNet(nn.Module):
    """Oktay et al., 2018: each skip is weighed by a gate that also sees the level below. At a quarter width."""

    depth = 256

    def __init__(self) -> None:
        super().__init__()
        widths = (16, 32, 64, 128, self.depth)
        self.down = nn.ModuleList(nn.Sequential(_block(a, b), _block(b, b)) for a, b in pairwise((1, *widths)))
        fine = widths[-2::-1]
        self.narrow = nn.ModuleList(_block(2 * width, width, 1) for width in fine)
        self.gates = nn.ModuleList(nn.Sequential(_block(2 * w, w // 2, 1), nn.Conv2d(w // 2, 1, 1)) for w in fine)
        self.up = nn.ModuleList(nn.Sequential(_block(2 * width, width), _block(width, width)) for width in fine)
        self.head = nn.Conv2d(widths[0], 1, 1)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        skips = [self.down[0](image)]
        for down in self.down[1:]:
            skips.append(down(functional.max_pool2d(skips[-1], 2)))
        features = deepest = skips.pop()
        for narrow, gate, up in zip(self.narrow, self.gates, self.up, strict=True):
            below, skip = _doubled(narrow(features)), skips.pop()
            features = up(torch.cat([below, skip * gate(torch.cat([below, skip], 1)).sigmoid()], 1))
        return self.head(features), deepest
