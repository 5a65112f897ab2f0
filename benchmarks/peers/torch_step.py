"""Times one PyTorch training step: forward, backward and fused Adam, in float32 unless told.

The mode `infer` times the forward pass alone, under inference_mode. `infer-plain` does so without
the native kernel that PyTorch has for a whole TransformerEncoderLayer, which is not always faster.
"""

from collections.abc import Callable

import torch
import workloads as w
from torch import Tensor
from torch_models import build, random_batch


def as_cuda_graph(run: Callable[[], None]) -> Callable[[], None]:
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        run()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        run()
    return graph.replay


def main() -> None:
    args = w.parse_arguments(["eager", "compile", "graph", "infer", "infer-plain"])
    torch.set_num_threads(args.threads)
    torch.set_flush_denormal(True)
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    torch.manual_seed(0)
    model, loss = build(args.workload)
    model.to(args.device)
    pairs = (random_batch(args.workload) for _ in range(w.BATCHES))
    batches = [(x.to(args.device), y.to(args.device)) for x, y in pairs]
    optimizer = torch.optim.Adam(
        model.parameters(), w.LEARNING_RATE, fused=True, capturable=args.mode == "graph"
    )

    def forward(x: Tensor, y: Tensor) -> Tensor:
        with torch.autocast(args.device, torch.bfloat16, enabled=args.precision == "bfloat16"):
            return loss(model, x, y)

    objective = torch.compile(forward) if args.mode == "compile" else forward

    def train_on_batches() -> None:
        for x, y in batches:
            optimizer.zero_grad()
            objective(x, y).backward()
            optimizer.step()

    def infer_batches() -> None:
        with torch.inference_mode():
            for x, _ in batches:
                model(x)

    run = as_cuda_graph(train_on_batches) if args.mode == "graph" else train_on_batches
    if args.mode.startswith("infer"):
        torch.backends.mha.set_fastpath_enabled(args.mode == "infer")
        model.eval()
        run = infer_batches

    def run_round() -> int:
        run()
        if args.device == "cuda":
            torch.cuda.synchronize()
        return w.BATCHES

    w.report("torch", torch.__version__, args, w.median_step_seconds(run_round, args.seconds))


if __name__ == "__main__":
    main()
