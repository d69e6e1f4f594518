"""ResNet-18 (He et al. 2016) with the usual parameter names, so that timm's weights load."""

from torch import Tensor, nn


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample: nn.Module = nn.Identity()
        # With few channels, oneDNN's strided 1 x 1 convolution gives wrong gradients or corrupts
        # memory (uxlfoundation/oneDNN#6035). Skipping the pixels beforehand is the same sum.
        self.skip = stride if inputs < 16 else 1
        if stride > 1:
            shortcut = nn.Conv2d(inputs, outputs, 1, stride // self.skip, bias=False)
            self.downsample = nn.Sequential(shortcut, nn.BatchNorm2d(outputs))

    def forward(self, x: Tensor) -> Tensor:
        residual = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        if self.skip > 1:
            x = x[:, :, :: self.skip, :: self.skip]
        return (residual + self.downsample(x)).relu_()


class ResNet18(nn.Module):
    """Images [B, 3, H, W] to average-pooled features [B, 8 x channels].

    ARCH's has a batch norm as its `input_norm`, in place of fixed colour statistics.
    """

    def __init__(self, channels: int = 64, *, input_norm: bool = False) -> None:
        super().__init__()
        self.widths = a, _, b, c, d = [channels * times for times in (1, 1, 2, 4, 8)]
        self.input_norm = nn.BatchNorm2d(3) if input_norm else nn.Identity()
        self.conv1 = nn.Conv2d(3, a, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(a)
        self.maxpool = nn.MaxPool2d(3, 2, 1)
        self.layer1 = nn.Sequential(Block(a, a, 1), Block(a, a, 1))
        self.layer2 = nn.Sequential(Block(a, b, 2), Block(b, b, 1))
        self.layer3 = nn.Sequential(Block(b, c, 2), Block(c, c, 1))
        self.layer4 = nn.Sequential(Block(c, d, 2), Block(d, d, 1))

    def stages(self, x: Tensor) -> list[Tensor]:
        """The maps at five depths, after the stem and each layer: strides 4, 4, 8, 16 and 32."""
        maps = [self.maxpool(self.bn1(self.conv1(self.input_norm(x))).relu_())]
        for layer in (self.layer1, self.layer2, self.layer3, self.layer4):
            maps.append(layer(maps[-1]))
        return maps

    def forward(self, x: Tensor) -> Tensor:
        return self.stages(x)[-1].mean((2, 3))
