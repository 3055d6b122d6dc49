"""PyTorch's autograd graph, which is in C++ and hangs from each tensor that was computed with gradients on."""

from leakhunt.diagnose.finding import Advice
from leakhunt.diagnose.situation import Hop, Situation
from leakhunt.heap.snapshot import Place

TENSORS = {"torch._C.TensorBase", "torch._C._TensorBase"}
# A tensor with no graph has three to five blocks: itself, its storage, its data and its autograd metadata.
# Each operation in a graph adds about as many again.
BLOCKS_WITH_A_GRAPH = 10
FIX = (
    "Keep value.item() or value.detach() instead, or compute it under torch.no_grad()"
    " where nothing will call backward() on it."
)


def running_total(situation: Situation) -> Advice | None:
    if not (tensor := _tensor_with_a_graph(situation, situation.hops)):
        return None
    return Advice(
        f"The tensor {tensor.name or f'in {situation.holder_name}'} carries an autograd graph that keeps growing,"
        " with the inputs and activations that each step saved.",
        FIX,
    )


def kept_results(situation: Situation) -> Advice | None:
    if not _tensor_with_a_graph(situation, situation.below):
        return running_total(situation) if situation.native_owner else None
    return Advice(
        f"Tensors are added to {situation.holder_words} with their autograd graphs, and each graph keeps the inputs"
        " and activations that it saved.",
        f"{FIX} Remove them when they are done with, too.",
    )


def _tensor_with_a_graph(situation: Situation, hops: list[Hop]) -> Hop | None:
    snapshot, shapes = situation.heap.snapshot, situation.heap.shapes
    tensor = next((hop for hop in hops if snapshot.base_names(hop.obj) & TENSORS), None)
    if not tensor:
        return None
    shape = int(shapes.of[tensor.obj])
    blocks = (shapes.below([shape])[shapes.of] & (snapshot.place == Place.NATIVE)).sum()
    return tensor if blocks >= BLOCKS_WITH_A_GRAPH * shapes.table["entries"][shape] else None


CAUSES = [kept_results]
NATIVE_CAUSES = [running_total]
