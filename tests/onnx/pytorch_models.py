"""Models from transformers and timm run, train and export as they do in PyTorch.

    pytorch_models.py PROGRAMS [--real] [NAME...]

They are tiny and random, or with --real those of the Hugging Face hub.
"""

import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import timm
import torch
import transformers as hf
from running import drive, ours, runtime

REAL = "--real" in sys.argv
ROWS, LENGTH, WORDS, CLASSES = 12, 16, 90, 5
TINY = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 24,
}


class Logits(torch.nn.Module):
    def __init__(self, inner, call):
        super().__init__()
        self.inner, self.call = inner, call

    def forward(self, *inputs):
        return self.call(self.inner, *inputs).logits


def from_hub(kind, name, config, attention="sdpa", **settings):
    if REAL:
        return kind.from_pretrained(
            name, dtype=torch.float32, attn_implementation=attention, **settings
        )
    config.update(settings)
    return kind.from_config(config, attn_implementation=attention)


def on_tokens(model, labels, **extra):
    def call(inner, ids, mask):
        return inner(input_ids=ids, attention_mask=mask, **{k: f(ids) for k, f in extra.items()})

    mask = torch.arange(LENGTH) < torch.randint(LENGTH // 2, LENGTH + 1, (ROWS, 1))
    return Logits(model, call), (torch.randint(1, WORDS, (ROWS, LENGTH)), mask.long()), labels


def classes():
    return torch.randint(CLASSES, (ROWS,))


def words():
    return torch.randint(WORDS, (ROWS, LENGTH))


def bert():
    config = hf.BertConfig(vocab_size=WORDS, **TINY)
    kind, name = hf.AutoModelForSequenceClassification, "google-bert/bert-base-uncased"
    still = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
    return on_tokens(from_hub(kind, name, config, num_labels=CLASSES, **still), classes())


def gpt2():
    config = hf.GPT2Config(vocab_size=WORDS, n_embd=16, n_layer=1, n_head=2)
    still = {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0, "use_cache": False}
    model = from_hub(hf.AutoModelForCausalLM, "openai-community/gpt2", config, **still)
    return on_tokens(model, words())


def llama():
    config = hf.LlamaConfig(vocab_size=WORDS, num_key_value_heads=1, pad_token_id=2, **TINY)
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    return on_tokens(from_hub(hf.AutoModelForCausalLM, name, config, use_cache=False), words())


def t5():
    config = hf.T5Config(vocab_size=WORDS, d_model=16, d_kv=8, d_ff=24, num_layers=1, num_heads=2)
    kind, name = hf.AutoModelForSeq2SeqLM, "google-t5/t5-small"
    settings = {"dropout_rate": 0.0, "use_cache": False}
    model = from_hub(kind, name, config, "eager", **settings)
    return on_tokens(model, words(), decoder_input_ids=lambda ids: ids)


def vit():
    config = hf.ViTConfig(image_size=16, patch_size=4, num_labels=CLASSES, **TINY)
    model = from_hub(hf.AutoModelForImageClassification, "google/vit-base-patch16-224", config)
    side = model.config.image_size
    return Logits(model, lambda inner, x: inner(x)), (torch.randn(ROWS, 3, side, side),), classes()


def resnet18():
    tiny = {} if REAL else {"channels": (4, 4, 8, 8), "layers": (1, 1, 1, 1)}
    model = timm.create_model("resnet18.a1_in1k", pretrained=REAL, zero_init_last=False, **tiny)
    return model, (torch.randn(ROWS, 3, 64, 64),), classes()


class Stopped(torch.nn.Module):
    """ONNX itself can express neither of these stops to the gradient."""

    def __init__(self):
        super().__init__()
        self.table = torch.nn.Embedding(4, CLASSES, padding_idx=-2)

    def forward(self, ids):
        rows = self.table(ids)
        return rows + (torch.tanh(rows) - rows).detach()


def stopped():
    return Stopped(), (torch.randint(4, (ROWS, LENGTH)),), torch.randint(CLASSES, (ROWS, LENGTH))


class Resized(torch.nn.Module):
    """Scales that give no whole size, or none in float32, and a BatchNorm with no statistics."""

    def __init__(self):
        super().__init__()
        self.norm = torch.nn.BatchNorm2d(2, track_running_stats=False)
        self.head = torch.nn.Linear(2 * 4 * 10, CLASSES)

    def forward(self, x):
        resize = torch.nn.functional.interpolate
        x = resize(self.norm(x), scale_factor=0.7)
        return self.head(
            resize(x, scale_factor=1.5, mode="bilinear", align_corners=True).flatten(1)
        )


def resized():
    return Resized(), (torch.randn(ROWS, 2, 5, 10),), classes()


def expect(what, found, wanted, tolerance):
    """Relative to the largest value, where that is above 1."""
    error = np.abs(found - wanted).max() / max(np.abs(wanted).max(), 1)
    print(f"  {what}: {error:.1e}")
    assert found.shape == wanted.shape and error <= tolerance, what


def evaluated(model, inputs):
    return model.eval()(*inputs).detach().numpy()


def check(make, folder):
    torch.manual_seed(0)
    model, inputs, labels = make()
    has_length = not inputs[0].is_floating_point()
    axes = dict.fromkeys(range(1 + has_length), torch.export.Dim.DYNAMIC)
    shapes = tuple(axes for _ in inputs)
    path, tuned = folder / "model.onnx", folder / "tuned.onnx"
    torch.onnx.export(
        model.train(),
        inputs,
        path,
        dynamic_shapes=(shapes,) if isinstance(model, Logits) else shapes,
        optimize=False,
        verbose=False,
    )
    arrays = [x.numpy() for x in inputs]
    expect("outputs", ours(path, arrays)[0], evaluated(model, inputs), 1e-4)

    rate = 1e-3 if REAL else 0.02
    options = [rate, tuned, *(["any_length"] if has_length else [])]
    one, _ = drive("tune", path, arrays, 1, *options, labels=labels.numpy())
    three, notes = drive("tune", path, arrays, 3, *options, labels=labels.numpy())
    assert all(one[name].tobytes() == three[name].tobytes() for name in one), "the same bits"
    assert "gather" not in notes and "several programs" not in notes, notes

    optimizer = torch.optim.SGD(model.train().parameters(), rate)
    losses = []
    for _ in range(5):
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(*inputs).flatten(0, -2), labels.flatten())
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    # A ReLU or a maximum that rounding tips over takes its whole gradient along.
    drift = 1e-2 if make is resnet18 else 1e-4
    expect("losses", one.pop("losses"), np.array(losses), drift)
    state = model.state_dict()
    assert sum(one[name].size for name in one) >= sum(p.numel() for p in model.parameters())
    errors = {name: np.abs(one[name] - state[name].numpy()).max() for name in one}
    worst = max(errors, key=errors.get)
    expect(worst, one[worst], state[worst].numpy(), drift)

    model.load_state_dict({name: torch.tensor(x) for name, x in one.items()}, strict=False)
    fewer = [x[:2, : LENGTH - 5] if has_length else x[:2] for x in inputs]
    expect("the export", runtime(tuned, fewer)[0], evaluated(model, fewer), 1e-4)


warnings.simplefilter("ignore")
named = [word for word in sys.argv[2:] if word != "--real"]
for maker in (bert, gpt2, resnet18, llama, t5, vit, stopped, resized):
    if maker.__name__ in named or not named:
        print(maker.__name__, flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            check(maker, Path(scratch))
