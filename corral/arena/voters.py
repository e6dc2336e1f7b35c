"""Who cast a file's votes, under whichever heading it names them."""

import logging
import re
from collections.abc import Collection

import pandas as pd

VOTER_COLUMNS = (
    "voter", "voter_id", "worker", "worker_id", "workerid", "annotator", "annotator_id", "rater",
    "rater_id", "user_id", "userid", "username", "user", "judge_hash", "judge",
)  # fmt: skip
"""The first of these that is not empty counts."""

_WELL_KNOWN_MODEL = re.compile(
    r"(^|/)((chat)?gpt[-_ ]?(\d|oss)|o[134]-(mini|pro|preview)|(mistral|mixtral|deepseek)-"
    r"|claude[-_ ](v?\d|opus|sonnet|haiku)|(meta-)?(gemini|gemma|llama|qwen|grok)[-_ ]\d|qwen\d)"
)

logger = logging.getLogger(__name__)


def voter_column(cells: pd.DataFrame) -> str:
    filled = (name for name in VOTER_COLUMNS if name in cells and (cells[name] != "").any())
    return next(filled, "voter")


def without_models(
    voters: "pd.Series[str]", column: str, models: Collection[str]
) -> "pd.Series[str]":
    """A model that judges is no person with tastes. Only the heading `voter` rules that out."""
    if column == "voter":
        return voters
    battling = {name.casefold() for name in models} - {""}
    judges = [
        name
        for name in voters.unique()
        if name.casefold() in battling or _WELL_KNOWN_MODEL.search(name.casefold())
    ]
    if judges:
        logger.warning(
            "The column %s holds models' names, such as %r, so %s votes count as independent of "
            "each other. If those are people, name the column voter.",
            column,
            judges[0][:60],
            f"{voters.isin(judges).sum():,}",
        )
    return voters.mask(voters.isin(judges), "")
