"""The package's logger. It is given ids, counts and kinds, and never a prompt, an answer or the key."""

import logging
import traceback
from pathlib import PurePath

logger = logging.getLogger("jupyter_interactions")
logger.addHandler(logging.NullHandler())


def log_traceback(error: BaseException, what: str) -> None:
    """Where it was raised. Messages and lines of source are left out, since they can quote a prompt."""
    if not logger.isEnabledFor(logging.INFO):
        return
    lines = [what]
    seen: set[int] = set()
    cause: BaseException | None = error
    while cause and id(cause) not in seen:
        seen.add(id(cause))
        lines.append(type(cause).__name__)
        for frame, line in traceback.walk_tb(cause.__traceback__):
            file = "/".join(PurePath(frame.f_code.co_filename).parts[-2:])
            lines.append(f"  {file}:{line} in {frame.f_code.co_name}")
        cause = cause.__cause__ or cause.__context__
    logger.info("%s", "\n".join(lines))
