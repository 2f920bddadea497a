"""What the views send to the JupyterLab extension. Its other half is `labextension/src/protocol.ts`."""

from typing import Literal, TypedDict

from ..journal.carried import CarriedJson
from ..steps import Json
from ..turn.state import Status

CANCEL_CLASS = "ji-cancel-job-"
"""Followed by a job's id, the CSS class of the Cancel button on its card."""

TurnMark = Literal["head", "stale", "replaced", "private", "job", "alone"]
JobStatus = Status | Literal["unfinished"]
"""A job is `unfinished` if the journal holds it and this kernel does not follow it."""


class RowsMetadata(TypedDict):
    """What the buttons under a run over rows need to know."""

    count: int
    retry: int
    """The rows that running the cell again would ask, and no others."""
    cost: str
    """Of asking all of them again."""


class OutputMetadata(TypedDict, total=False):
    """What an output says of itself under our key. It is saved with the notebook."""

    turn: str
    job: str
    widget: bool
    """Whether it is one of our widgets, which is of no use once its kernel has gone."""
    private: bool
    """Whether the output must be left out when the notebook is attached to a prompt."""
    rows: RowsMetadata
    answers: CarriedJson
    """What a replay needs, where the notebook is all that there is."""
    skip: list[int]
    """On the outputs of an answer: the number of lines of text before the answer, and the number after it."""


class Output(TypedDict):
    """An output that the extension puts in a cell itself, where the kernel cannot display one."""

    data: Json
    metadata: dict[str, OutputMetadata]


class TurnRow(TypedDict):
    """One turn, as the side panel and `%chain` list it."""

    id: str
    cell: str | None
    chain: str
    current: bool
    """Whether its chain is the one in use."""
    depth: int
    prompt: str
    marks: list[TurnMark]
    tokens: int
    cost: str


class JobRow(TypedDict):
    """One job, as the side panel, the status bar and `%jobs` show it."""

    id: str
    status: JobStatus
    doing: str
    """Words for the reader. Code must not depend on them."""
    needs_approval: bool
    prompt: str
    cell: str | None
    who: str
    time: str
    tokens: int
