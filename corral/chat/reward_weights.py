"""A reward model that Corral trained: one small file, in a folder or a bucket."""

from functools import cache
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, ValidationError, model_validator

from corral.basics.clock import Deadline
from corral.basics.errors import ConflictError, RefusedError
from corral.basics.remedies import Command, Remedy
from corral.basics.values import Value
from corral.chat.encoder import Floats
from corral.chat.reward_features import MEANING, MEASURES, TERMS, Measures
from corral.sources.factory import Sources
from corral.spec.settings.cluster import ClusterSettings
from corral.spec.settings.storage import StoreSettings
from corral.weights.stores.factory import open_store
from corral.weights.stores.store import Store

FILE = "reward.json"
BUILT_IN = Path(__file__).with_name(FILE)

Weight = Annotated[float, Field(ge=-1e6, le=1e6)]


class RewardWeights(Value):
    """A reply's reward is the sum of its features, each times its weight."""

    version: Literal[1] = 1
    about: str
    measures: dict[str, Weight]
    terms: tuple[Weight, ...] = ()
    meaning: tuple[Weight, ...] = ()
    """Either is empty if it is not used."""

    @classmethod
    def of(cls, vector: Floats, about: str) -> Self:
        rounded = vector.astype(float).round(5)
        return cls(
            about=about,
            measures=dict(zip(Measures._fields, rounded[MEASURES], strict=True)),
            terms=rounded[TERMS].tolist() if rounded[TERMS].any() else (),
            meaning=rounded[MEANING].tolist() if rounded[MEANING].any() else (),
        )

    @property
    def vector(self) -> Floats:
        vector = np.zeros(MEANING.stop, np.float32)
        vector[MEASURES] = [self.measures[name] for name in Measures._fields]
        vector[TERMS] = self.terms or 0
        vector[MEANING] = self.meaning or 0
        return vector

    @model_validator(mode="after")
    def _require_every_weight(self) -> Self:
        sizes = (self.terms, TERMS), (self.meaning, MEANING)
        is_whole = all(len(weights) in (0, at.stop - at.start) for weights, at in sizes)
        if not is_whole or set(self.measures) != set(Measures._fields):
            raise ValueError("weights are missing")
        return self


@cache
def built_in_weights() -> RewardWeights:
    return RewardWeights.model_validate_json(BUILT_IN.read_bytes())


def read_weights(place: str, settings: ClusterSettings) -> RewardWeights:
    source = Sources.of(settings).pin(place, "main")
    remedy = Remedy("Name a folder that ", Command("train-reward"), " wrote.")
    if FILE not in source.files:
        raise RefusedError(f"The reward model {place} has no {FILE}.", remedy)
    try:
        return RewardWeights.model_validate_json(source.read(FILE), extra="ignore")
    except ValidationError as error:
        if any(each["loc"] == ("version",) for each in error.errors()):
            raise RefusedError(f"A newer Corral trained {place}.", "Upgrade Corral.") from error
        raise RefusedError(f"{FILE} in {place} is damaged.", remedy) from error


def require_vacant(place: str, store: StoreSettings) -> None:
    """Submissions may rely on the model that is there, and their evidence is about that one."""
    if _store_at(place, store).read(FILE) is not None:
        raise ConflictError(f"{place} already holds a reward model.", "Name another folder.")


def write_weights(weights: RewardWeights, place: str, store: StoreSettings) -> None:
    require_vacant(place, store)
    content = weights.model_dump_json().encode()
    (destination := _store_at(place, store)).prepare(len(content))
    destination.put(FILE, memoryview(content))


def _store_at(place: str, store: StoreSettings) -> Store:
    return open_store(store.model_copy(update={"url": place}), Deadline())
