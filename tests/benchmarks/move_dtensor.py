"""The moves of move_benchmark.c, by PyTorch's DTensor: `torchrun --nproc-per-node=2 move_dtensor.py`."""

import statistics
import time
from collections.abc import Callable

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard

SIDE = 4096
REPEATS = 15


def median_seconds(move: Callable[[], DTensor]) -> float:
    seconds = []
    for _ in range(REPEATS):
        dist.barrier()
        start = time.perf_counter()
        move().to_local().flatten()[0].item()  # Waits for the collective.
        dist.barrier()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def main() -> None:
    dist.init_process_group("gloo")
    torch.set_num_threads(1)
    ranks = dist.get_world_size()
    mesh = init_device_mesh("cpu", (ranks,))
    rows = DTensor.from_local(torch.ones(SIDE // ranks, SIDE), mesh, [Shard(0)])
    columns = DTensor.from_local(torch.ones(SIDE + 1, SIDE // ranks), mesh, [Shard(1)])
    terms = DTensor.from_local(torch.ones(SIDE, SIDE), mesh, [Partial()])
    moves: dict[str, Callable[[], DTensor]] = {
        "rows to columns": lambda: rows.redistribute(mesh, [Shard(1)]),
        # DTensor cannot reshape across a cut, so it has to replicate first.
        "coprime reshape": lambda: (
            columns.redistribute(mesh, [Replicate()]).reshape(SIDE, SIDE + 1).redistribute(mesh, [Shard(1)])
        ),
        "partial to rows": lambda: terms.redistribute(mesh, [Shard(0)]),
    }
    for name, move in moves.items():
        seconds = median_seconds(move)
        if dist.get_rank() == 0:
            print(f"{name:18} {seconds * 1e3:7.2f} ms")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
