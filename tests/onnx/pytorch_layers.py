"""The cases of layers.cpp have PyTorch's values and gradients, and their exports its values."""

import subprocess
import tempfile
from pathlib import Path

import onnx
import torch
import torch.nn.functional as F  # noqa: N812
from running import PROGRAMS, ours, runtime
from safetensors.torch import load_file


def assigned(x, part):
    x[:, 1::2] += part
    x[:, 2] = x[:, 3]
    x[x < -1] = 4
    return x


CASES = {
    "einsum": lambda x: torch.einsum("bqd,bkd,kc->bcq", *x),
    "einsum_diagonal": lambda x: torch.einsum("...iji,kj", *x),
    "cumprod": lambda x: torch.cumprod(torch.relu(x[0] + 1), 1),
    "topk": lambda x: x[0].topk(3, 1, largest=False).values,
    "median": lambda x: x[0].median(1).values + x[0].min(1).indices,
    "searchsorted": lambda x: x[1] * torch.searchsorted(x[0].sort().values, x[1])
    + torch.searchsorted(x[2].round().sort().values, x[1].round(), right=True),
    "triangles": lambda x: x[0].tril(1) + 3 * x[0].flip(1, 2).triu(-1),
    "padded": lambda x: F.pad(x[0], (1, 2, 2, 0), "circular")
    + F.pad(x[0], (3, 0, 1, 1), "replicate"),
    "scattered": lambda x: x[0].scatter(1, x[0].topk(3).indices, x[1]),
    "norms": lambda x: sum(torch.linalg.vector_norm(x[0], p, 1) for p in (3, 1, torch.inf, -0.5)),
    "cdist": lambda x: torch.cdist(*x) * torch.cdist(*x, p=1),
    "cosine": lambda x: F.cosine_similarity(*x) + F.normalize(x[0], 1, 2)[:, 0],
    "nan_to_num": lambda x: x[0]
    .masked_fill(x[0] > 1, torch.nan)
    .masked_fill(x[0] < -1, -torch.inf)
    .nan_to_num(2, None, -3),
    "nearest": lambda x: F.interpolate(x[0], (6, 10))
    + F.interpolate(x[0], (6, 10), mode="nearest-exact"),
    "bilinear": lambda x: F.interpolate(x[0], scale_factor=1.7, mode="bilinear"),
    "bicubic": lambda x: F.interpolate(x[0], (8, 4), mode="bicubic", align_corners=True),
    "antialiased": lambda x: F.interpolate(x[0], (4, 3), mode="bicubic", antialias=True),
    "adaptive_pool": lambda x: F.adaptive_avg_pool2d(x[0], (3, 4)),
    "ceil_mode": lambda x: F.max_pool2d(x[0], 3, 2, 1, ceil_mode=True)
    + F.avg_pool2d(x[0], 3, 2, 1, True, True)
    + F.avg_pool2d(x[0], 3, 2, 1, True, False),
    "ceil_mode_1d": lambda x: F.avg_pool1d(x[0], 2, ceil_mode=True),
    "same": lambda x: F.conv2d(*x, padding="same", dilation=(1, 2)),
    "same_1d": lambda x: F.conv1d(*x, padding="same"),
    "transposed": lambda x: F.conv_transpose2d(*x, (2, 3), (1, 0), (1, 2), 2),
    "transposed_dilated": lambda x: F.conv_transpose2d(*x, padding=1, output_padding=2, dilation=3),
    "instance_norm": lambda x: F.instance_norm(x[0], weight=x[1], bias=x[2]),
    "activations": lambda x: F.hardswish(4 * F.prelu(*x)),
    "padding_idx": lambda x: F.embedding(x[0].argmax(2), x[1], 1),
    "bag_mean": lambda x: F.embedding_bag(x[0].argmax(2), x[1], padding_idx=1),
    "bag_weighted": lambda x: F.embedding_bag(
        x[0].argmax(2), x[1], mode="sum", per_sample_weights=x[0].sum(2)
    ),
    "fixed_bag_max": lambda x: F.embedding_bag(
        x[0].argmax(1), x[1], torch.tensor([0, 3, 3, 6]), mode="max"
    ),
    "lstm_cell": lambda x: torch.lstm_cell(x[0], (x[5], -x[5]), *x[1:5])[0],
    "gru_cell": lambda x: torch.gru_cell(x[0], x[5], *x[1:5]),
    "kl_div": lambda x: F.kl_div(x[0].log_softmax(1), x[1].softmax(1), reduction="batchmean")
    + F.kl_div(*x, log_target=True),
    "binary_cross_entropy": lambda x: F.binary_cross_entropy(x[0].sigmoid(), x[1].sigmoid())
    + F.binary_cross_entropy(x[0].sigmoid().floor(), x[1].sigmoid().detach()),
    "triplet": lambda x: F.triplet_margin_loss(*x, margin=0.5, p=3, swap=True),
    "attention": lambda x: F.scaled_dot_product_attention(
        x[0], x[1], x[1], is_causal=True, enable_gqa=True
    ),
    "arithmetic": lambda x: torch.atan2(*x)
    + x[0] % 0.7
    + x[0].expm1() * x[1].abs().log1p()
    + F.elu(x[0])
    + (x[0] * 3).long() % -2,
    "assigned": lambda x: assigned(x[0].clone(), x[1]),
    "host_unique": lambda x: torch.cat(
        [
            *(each.flatten() for each in x[0].round().unique(True, True, True)[:0:-1]),
            x[0].relu().nonzero().flatten(),
        ]
    )
    + x[0].repeat_interleave(torch.tensor([2, 0, 1, 3, 0]), 0).sum(),
}


def expect(found, wanted):
    torch.testing.assert_close(torch.as_tensor(found), wanted, rtol=1e-4, atol=2e-5)


def check(name, folder):
    saved = load_file(folder / f"{name}.safetensors")
    inputs = [saved[f"input {i}"].requires_grad_() for i in range(len(saved) // 2 - 1)]
    result = CASES[name](inputs)
    expect(saved["result"], result)
    gradients = torch.autograd.grad(result, inputs, saved["start"], materialize_grads=True)
    for index, gradient in enumerate(gradients):
        expect(saved[f"gradient {index}"], gradient)
    if not name.startswith("host"):
        path = folder / f"{name}.onnx"
        onnx.checker.check_model(path, full_check=True)
        rows = None if name.startswith("fixed") else 2
        fewer = [x.detach()[: rows if len(x) == len(inputs[0]) else None] for x in inputs]
        expect(runtime(path, fewer)[0], CASES[name](fewer))
        expect(ours(path, [x.numpy() for x in fewer])[0], CASES[name](fewer))


failed = []
with tempfile.TemporaryDirectory() as scratch:
    subprocess.run([PROGRAMS / "onnx_layers", scratch], check=False)
    for case in sorted({path.stem for path in Path(scratch).iterdir()} | set(CASES)):
        try:
            check(case, Path(scratch))
        except Exception as error:  # noqa: BLE001
            print(f"{case}: {error}")
            failed.append(case)
assert not failed, failed
