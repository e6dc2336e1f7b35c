"""The set of weights that `corral stage` stores: the same that Preflight plans for."""

from corral.submissions.spec import Quantization
from corral.weights.files import choose_files
from corral.weights.hub import Hub
from corral.weights.inspection import inspect_model
from corral.weights.sets import Snapshot, WeightSet
from corral.weights.source import Source


def choose_weights(hub: Hub, snapshot: Snapshot, quantization: Quantization) -> WeightSet:
    """Only a recipe needs the tensor headers, so any safetensors model can be copied as it is."""
    source = Source(hub, snapshot)
    if quantization != "none":
        return inspect_model(source, quantization).weights
    return WeightSet(repo=snapshot.repo, commit=snapshot.commit, files=choose_files(source).files)
