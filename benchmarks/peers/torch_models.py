"""The workloads' models, losses and random batches, in PyTorch."""

from collections.abc import Callable
from itertools import pairwise

import torch
import workloads as w
from torch import Tensor, nn
from torch.nn import functional

Objective = Callable[[nn.Module, Tensor, Tensor], Tensor]


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class SpeechNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(w.FEATURES, w.HIDDEN, w.LAYERS)
        self.head = nn.Linear(w.HIDDEN, w.CLASSES)

    def forward(self, frames: Tensor) -> Tensor:
        return self.head(self.lstm(frames)[0]).log_softmax(-1)


class CausalAttention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(width, 3 * width)
        self.out = nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.qkv(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        return self.out(mixed.transpose(1, 2).flatten(2))


class Gpt(nn.Module):
    def __init__(self, vocabulary: int, width: int, layers: int, heads: int, tokens: int) -> None:
        super().__init__()
        self.tokens = nn.Embedding(vocabulary, width)
        self.positions = nn.Parameter(0.02 * torch.randn(tokens, width))
        blocks = [
            Residual(nn.LayerNorm(width), *part)
            for _ in range(layers)
            for part in (
                [CausalAttention(width, heads)],
                [nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)],
            )
        ]
        self.body = nn.Sequential(*blocks, nn.LayerNorm(width), nn.Linear(width, vocabulary))

    def forward(self, ids: Tensor) -> Tensor:
        return self.body(self.tokens(ids) + self.positions).flatten(0, 1)


class Bert(nn.Module):
    def __init__(self, vocabulary: int, width: int, layers: int, heads: int, tokens: int) -> None:
        super().__init__()
        self.tokens = nn.Embedding(vocabulary, width)
        self.positions = nn.Parameter(0.02 * torch.randn(tokens, width))
        blocks = [
            nn.TransformerEncoderLayer(width, heads, 4 * width, activation="gelu", batch_first=True)
            for _ in range(layers)
        ]
        self.body = nn.Sequential(nn.LayerNorm(width), *blocks)

    def forward(self, ids: Tensor) -> Tensor:
        return self.body(self.tokens(ids) + self.positions)


def conv_norm(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


class BasicBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.body = nn.Sequential(
            conv_norm(inputs, outputs, 3, stride), nn.ReLU(), conv_norm(outputs, outputs, 3)
        )
        self.shortcut = conv_norm(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return functional.relu(self.body(x) + self.shortcut(x))


def perceptron(widths: tuple[int, ...], activation: type[nn.Module]) -> nn.Module:
    layers = [m for a, b in pairwise(widths) for m in (nn.Linear(a, b), activation())]
    return nn.Sequential(*layers[:-1])


def residual_perceptron(inputs: int, width: int, blocks: int, outputs: int) -> nn.Module:
    def block() -> nn.Module:
        wide = [nn.Linear(width, 2 * width), nn.GELU(), nn.Dropout(w.DROPOUT)]
        return Residual(nn.LayerNorm(width), *wide, nn.Linear(2 * width, width))

    body = [block() for _ in range(blocks)]
    head = [nn.LayerNorm(width), nn.Linear(width, outputs)]
    return nn.Sequential(nn.Linear(inputs, width), *body, *head)


def small_cnn() -> nn.Module:
    blocks = [
        m
        for a, b in ((1, 32), (32, 64))
        for m in (nn.Conv2d(a, b, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2))
    ]
    head = [nn.Flatten(), nn.Linear(64 * 7 * 7, 128), nn.ReLU(), nn.Linear(128, 10)]
    return nn.Sequential(*blocks, *head).to(memory_format=torch.channels_last)


def resnet18() -> nn.Module:
    stem = [conv_norm(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    blocks = [BasicBlock(a, b) for a, b in pairwise((64, 64, 64, 128, 128, 256, 256, 512, 512))]
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 10)]
    return nn.Sequential(*stem, *blocks, *head).to(memory_format=torch.channels_last)


def squared_error(model: nn.Module, x: Tensor, y: Tensor) -> Tensor:
    return functional.mse_loss(model(x), y)


def cross_entropy(model: nn.Module, x: Tensor, labels: Tensor) -> Tensor:
    return functional.cross_entropy(model(x), labels.flatten())


def ctc(model: nn.Module, x: Tensor, labels: Tensor) -> Tensor:
    batch = len(labels)
    return functional.ctc_loss(model(x), labels, [w.FRAMES] * batch, [w.LABEL_LENGTH] * batch)


def burgers_residual(model: nn.Module, points: Tensor, forcing: Tensor) -> Tensor:
    """The mean of (u_t + u u_x - viscosity u_xx - forcing)^2, at points (x, t)."""
    points = points.detach().requires_grad_()
    u = model(points)
    u_x, u_t = torch.autograd.grad(u.sum(), points, create_graph=True)[0].split(1, 1)
    u_xx = torch.autograd.grad(u_x.sum(), points, create_graph=True)[0][:, :1]
    return functional.mse_loss(u_t + u * u_x - w.VISCOSITY * u_xx, forcing)


def build(load: w.Workload) -> tuple[nn.Module, Objective]:
    kinds: dict[str, tuple[Callable[[], nn.Module], Objective]] = {
        "mlp": (lambda: perceptron(load.widths, nn.ReLU), squared_error),
        "gelu": (lambda: perceptron(load.widths, nn.GELU), squared_error),
        "resmlp": (lambda: residual_perceptron(*load.widths), squared_error),
        "pinn": (lambda: perceptron(load.widths, nn.Tanh), burgers_residual),
        "gpt": (lambda: Gpt(*load.widths), cross_entropy),
        "bert": (lambda: Bert(*load.widths), squared_error),
        "cnn": (small_cnn, cross_entropy),
        "resnet": (resnet18, cross_entropy),
        "lstm-ctc": (SpeechNet, ctc),
    }
    make, objective = kinds[load.kind]
    return make(), objective


def random_batch(load: w.Workload) -> tuple[Tensor, Tensor]:
    rows, sizes = load.batch, load.widths
    if load.kind == "gpt":
        ids, labels = torch.randint(sizes[0], (2, rows, sizes[-1]))
        return ids, labels
    if load.kind == "bert":
        return torch.randint(sizes[0], (rows, sizes[-1])), torch.randn(rows, sizes[-1], sizes[1])
    if load.kind in ("cnn", "resnet"):
        shape = (rows, 3, sizes[0], sizes[0]) if sizes else (rows, 1, 28, 28)
        return torch.randn(shape).to(memory_format=torch.channels_last), torch.randint(10, (rows,))
    if load.kind == "lstm-ctc":
        labels = torch.randint(1, w.CLASSES, (rows, w.LABEL_LENGTH))
        return torch.randn(w.FRAMES, rows, w.FEATURES), labels
    return torch.randn(rows, sizes[0]), torch.randn(rows, sizes[-1])
