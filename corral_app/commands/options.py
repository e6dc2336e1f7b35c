"""The arguments that several commands share."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from corral.spec.ids import as_id

_ID = Parameter(converter=lambda _, tokens: as_id(tokens[0].value))
Id = Annotated[str, _ID, Parameter(name="id", help="A submission id, as `corral list` shows it.")]
Rival = Annotated[str, _ID, Parameter(help="A submission id.")]
Ids = Annotated[
    str, Parameter(name="ids", help="Submission ids, as `corral list` shows them.", required=True)
]
Cluster = Annotated[str, Parameter(help="A saved cluster's name, or a cluster file.")]
OptionalCluster = Annotated[
    str | None,
    Parameter(help="A saved cluster's name, or a cluster file. Otherwise the built-in `local`."),
]
Json = Annotated[
    bool, Parameter(name="--json", help="Print one JSON document.", show_default=False)
]
Message = Annotated[str, Parameter(help="What the user says.")]
DryRun = Annotated[bool, Parameter(help="Show what it would do, and do none.", show_default=False)]
ConversationFile = Annotated[
    Path | None,
    Parameter(
        help="What comes before the message: a JSON or YAML file with any of `memory`, `prompt`, "
        "`bot_name`, `user_name` and `chat_history`."
    ),
]
