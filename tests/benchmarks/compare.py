"""Times Weft beside eager PyTorch, on the same cores, for training and for prediction.

    python tests/benchmarks/compare.py build/weft FOLDER [MODEL...]

Models have random weights and train as their users train them: in float32, with dropout and AdamW.
FOLDER keeps the exported models for the next run. It needs torch, torchvision, transformers, onnx,
onnxscript and safetensors.
"""

import argparse
import ctypes
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
import torchvision
import transformers
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional

SEQUENCE = 128
CLASSES = 100
WARM_UP_STEPS = 2
LEARNING_RATE = 1e-4


class OnlyLogits(nn.Module):
    def __init__(self, inner: nn.Module) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, x: Tensor) -> Tensor:
        return self.inner(x).logits


def two_convolutions(before: int, after: int) -> nn.Module:
    layers: list[nn.Module] = []
    for channels in (before, after):
        layers += [nn.Conv2d(channels, after, 3, padding=1, bias=False), nn.BatchNorm2d(after), nn.ReLU()]
    return nn.Sequential(*layers)


class UNet(nn.Module):
    """One level of a U-Net, around the `depth` levels below it."""

    def __init__(self, before: int, width: int, depth: int) -> None:
        super().__init__()
        self.down = two_convolutions(before, width)
        below = UNet(width, 2 * width, depth - 1) if depth > 1 else two_convolutions(width, 2 * width)
        self.detour = nn.Sequential(nn.MaxPool2d(2), below, nn.ConvTranspose2d(2 * width, width, 2, 2))
        self.up = two_convolutions(2 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        x = self.down(x)
        return self.up(torch.cat([x, self.detour(x)], 1))


def gpt2() -> nn.Module:
    """The size of DistilGPT2."""
    return OnlyLogits(transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=6, use_cache=False)))


def llama() -> nn.Module:
    """The size of SmolLM2-135M."""
    config = transformers.LlamaConfig(
        vocab_size=49152,
        hidden_size=576,
        intermediate_size=1536,
        num_hidden_layers=30,
        num_attention_heads=9,
        num_key_value_heads=3,
        tie_word_embeddings=True,
        use_cache=False,
    )
    return OnlyLogits(transformers.LlamaForCausalLM(config))


def bert() -> nn.Module:
    """The size of BERT-base."""
    return OnlyLogits(transformers.BertForSequenceClassification(transformers.BertConfig(num_labels=CLASSES)))


def vit() -> nn.Module:
    """The size of ViT-S/16."""
    config = transformers.ViTConfig(
        hidden_size=384, intermediate_size=1536, num_attention_heads=6, num_labels=CLASSES
    )
    return OnlyLogits(transformers.ViTForImageClassification(config))


def classifier(name: str) -> Callable[[], nn.Module]:
    return lambda: torchvision.models.get_model(name, num_classes=CLASSES)


@dataclass(frozen=True)
class Case:
    build: Callable[[], nn.Module]
    shape: tuple[int, ...]  # Of a batch: tokens if it has two axes, or else images.
    loss: str = "cross_entropy"


CASES = {
    "gpt2": Case(gpt2, (4, SEQUENCE)),
    "llama": Case(llama, (2, 2 * SEQUENCE)),
    "bert": Case(bert, (4, SEQUENCE)),
    "vit": Case(vit, (4, 3, 224, 224)),
    "resnet18": Case(classifier("resnet18"), (8, 3, 224, 224)),
    "mobilenet": Case(classifier("mobilenet_v3_large"), (16, 3, 224, 224)),
    "convnext": Case(classifier("convnext_tiny"), (4, 3, 224, 224)),
    "unet": Case(lambda: nn.Sequential(UNet(3, 32, 3), nn.Conv2d(32, 1, 1)), (4, 3, 128, 128), "mse"),
}


def draw_batch(case: Case, model: nn.Module) -> tuple[Tensor, Tensor]:
    x = torch.randint(1, 8192, case.shape) if len(case.shape) == 2 else torch.randn(case.shape)
    with torch.no_grad():
        shape = model(x).shape
    return x, torch.randn(shape) if case.loss == "mse" else torch.randint(shape[-1], shape[:-1])


def export(case: Case, model: nn.Module, batch: tuple[Tensor, Tensor], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    options: dict[str, object] = {"dynamo": True, "optimize": False, "verbose": False}
    if not isinstance(model, OnlyLogits):
        options = {
            "dynamo": False,
            "do_constant_folding": False,
            "training": torch.onnx.TrainingMode.TRAINING,
        }
    path = folder / "model.onnx"
    torch.onnx.export(model, batch[:1], path, input_names=["x"], output_names=["out"], **options)
    save_file({"x": batch[0], "y": batch[1]}, folder / "batch.safetensors")
    job = {
        "model": path.name,
        "loss": {"kind": case.loss, "output": "out", "target": "y"},
        "data": {"train": {"x": "batch.safetensors", "y": "batch.safetensors"}},
        "optimizer": {"kind": "adamw", "lr": LEARNING_RATE},
        "train": {"batch": case.shape[0], "shuffle": False},
    }
    (folder / "job.yaml").write_text(json.dumps(job))


def seconds_of(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def torch_training(case: Case, model: nn.Module, batch: tuple[Tensor, Tensor], steps: int) -> float:
    optimizer = torch.optim.AdamW(model.train().parameters(), LEARNING_RATE, fused=True)
    x, y = batch

    def step() -> None:
        optimizer.zero_grad()
        out = model(x)
        if case.loss == "mse":
            functional.mse_loss(out, y).backward()
        else:
            functional.cross_entropy(out.flatten(0, -2), y.flatten()).backward()
        optimizer.step()

    return statistics.median([seconds_of(step) for _ in range(WARM_UP_STEPS + steps)][WARM_UP_STEPS:])


def torch_prediction(model: nn.Module, x: Tensor, batches: int, scratch: Path) -> float:
    """For a batch. As in Weft, the outputs of all batches are on the disk at the end."""
    model.eval()
    paths = [scratch / f"torch{number}.safetensors" for number in range(batches)]

    def run() -> None:
        for path in paths:
            save_file({"out": model(x).contiguous()}, path)
        for path in paths:
            with path.open("rb") as file:
                os.fsync(file.fileno())

    with torch.inference_mode():
        for _ in range(WARM_UP_STEPS):
            model(x)
        return seconds_of(run) / batches


@dataclass(frozen=True)
class Weft:
    program: Path
    ranks: int
    job: Path
    scratch: Path

    def run(self, command: str, *options: str | Path) -> None:
        words = [self.program, command, self.job, "--ranks", str(self.ranks), *options]
        finished = subprocess.run(words, capture_output=True, text=True, check=False)
        if finished.returncode:
            raise SystemExit(f"weft {command} {self.job} failed:\n{finished.stderr}")

    def training(self, steps: int) -> float:
        output = self.scratch / "run"
        self.run("train", "--set", f"train.steps={WARM_UP_STEPS + steps}", "--set", f"train.output={output}")
        rows = [json.loads(line) for line in (output / "metrics.jsonl").read_text().splitlines()]
        return statistics.median([row["seconds"] for row in rows if "loss" in row][WARM_UP_STEPS:])

    def whole_prediction(self, x: Tensor, batches: int) -> float:
        inputs, out = self.scratch / "inputs.safetensors", self.scratch / "weft.safetensors"
        save_file({"x": torch.cat([x] * batches)}, inputs)
        out.unlink(missing_ok=True)
        return seconds_of(lambda: self.run("predict", "--inputs", inputs, "--out", out))

    def prediction(self, x: Tensor, batches: int) -> float:
        """For a batch: what more of them add to a whole run, which leaves out the start."""
        start = min(self.whole_prediction(x, 1) for _ in range(2))
        return (self.whole_prediction(x, 1 + batches) - start) / batches


def median_pair(pairs: list[tuple[float, float]]) -> tuple[float, float]:
    """By ratio, and the less flattering of two in the middle."""
    return sorted(pairs, key=lambda pair: pair[1] / pair[0])[(len(pairs) - 1) // 2]


def compare(name: str, arguments: argparse.Namespace, scratch: Path) -> str:
    torch.manual_seed(0)
    case, folder, steps = CASES[name], arguments.folder / name, arguments.steps
    model = case.build().train()
    batch = draw_batch(case, model)
    if not (folder / "job.yaml").exists():
        export(case, model, batch, folder)
    weft = Weft(arguments.weft.resolve(), arguments.cores, folder / "job.yaml", scratch)
    rounds = range(arguments.rounds)
    pairs = [
        median_pair([(weft.training(steps), torch_training(case, model, batch, steps)) for _ in rounds]),
        (weft.prediction(batch[0], 3 * steps), torch_prediction(model, batch[0], 3 * steps, scratch)),
    ]
    return "".join(f"{ours * 1e3:10.1f}{theirs * 1e3:10.1f}{theirs / ours:7.2f}x" for ours, theirs in pairs)


def keep_freed_memory() -> None:
    """Stops glibc from returning large blocks, whose page faults would slow PyTorch unfairly."""
    trim_threshold, mmap_max = -1, -4
    library = ctypes.CDLL(None)
    library.mallopt(mmap_max, 0)
    library.mallopt(trim_threshold, -1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("weft", type=Path, help="the weft program")
    parser.add_argument("folder", type=Path, help="where exported models are kept")
    parser.add_argument("models", nargs="*", help=f"some of {', '.join(CASES)} (default: all)")
    parser.add_argument(
        "--cores", type=int, default=2, help="Weft's ranks and PyTorch's threads (default: 2)"
    )
    parser.add_argument("--steps", type=int, default=7, help="timed steps, of which the median counts")
    parser.add_argument("--rounds", type=int, default=3, help="turns of each side at training (default: 3)")
    parser.add_argument("--default-malloc", action="store_true", help="leave PyTorch's allocator untuned")
    arguments = parser.parse_args()
    if unknown := set(arguments.models) - set(CASES):
        parser.error(f"unknown models: {', '.join(sorted(unknown))}")
    if min(arguments.cores, arguments.steps, arguments.rounds) < 1:
        parser.error("--cores, --steps and --rounds must be at least 1")
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: arguments.cores])
    torch.set_num_threads(arguments.cores)
    if not arguments.default_malloc:
        keep_freed_memory()
    print(f"{'ms a batch':12}{'train':>10}{'PyTorch':>10}{'':8}{'predict':>10}{'PyTorch':>10}")
    for name in arguments.models or CASES:
        with tempfile.TemporaryDirectory() as scratch:
            print(f"{name:12}{compare(name, arguments, Path(scratch))}", flush=True)


if __name__ == "__main__":
    main()
