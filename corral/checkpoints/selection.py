"""The set of weights that `corral stage` stores: the same that Preflight plans for."""

from corral.checkpoints.files import choose_files
from corral.checkpoints.inspection import inspect_model
from corral.sources.hub import Hub
from corral.sources.source import Source
from corral.spec.submission import Quantization
from corral.spec.weight_sets import Snapshot, WeightSet


def choose_weights(hub: Hub, snapshot: Snapshot, quantization: Quantization) -> WeightSet:
    """Only a recipe needs the tensor headers, so any safetensors model can be copied as it is."""
    source = Source(hub, snapshot)
    if quantization != "none":
        return inspect_model(source, quantization).weights
    return WeightSet(repo=snapshot.repo, commit=snapshot.commit, files=choose_files(source).files)
