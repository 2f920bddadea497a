"""`doctor --live`: a few requests on the user's own key, which check what is assumed about the service."""

import io
import secrets
import tempfile
from collections.abc import Callable
from contextlib import redirect_stderr
from functools import partial
from typing import Any

from . import public
from .api.endpoint import Endpoint
from .api.retry import with_retries
from .errors import ServiceError
from .magics import current_session
from .steps import plural
from .turn.context import TurnContext
from .turn.costs import dollars
from .views.result import Turn

_RECALL = "What was the code word? Reply with it alone."


class LiveCheck:
    """Five small requests to the default model. Its journal is temporary, and what the service stored is deleted."""

    def __init__(self) -> None:
        self._word = f"w{secrets.token_hex(3)}"
        self._folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        public.configure(journal_dir=self._folder.name, budget=0.5)

    def checks(self) -> dict[str, Callable[[], str]]:
        return {
            "function": self._function,
            "chain": self._chain,
            "delete": self._delete,
            "resend": self._resend,
            "schema": self._schema,
            "cleanup": self._clean_up,
        }

    def _function(self) -> str:
        def code_word() -> str:
            """The code word."""
            return self._word

        turn = self._ask("Call code_word, and reply with its result.", tools=[code_word])
        price = "no known price" if turn.cost is None else f"about {dollars(turn.cost)}"
        return f"{turn.model} called it and used its result; {turn.usage.total:,} tokens, {price}"

    def _chain(self) -> str:
        self._ask(_RECALL)
        return "a turn continued the one before"

    def _delete(self) -> str:
        return current_session().run(self._forget)

    def _resend(self) -> str:
        self._ask(_RECALL)
        return "the history was resent after its interactions were deleted"

    def _schema(self) -> str:
        turn = self._ask("List the code word.", schema=list[str], no_store=True)
        if turn.interaction_id:
            raise ServiceError("The service gave an id although --no-store was set.", "failed")
        return "a private turn gave a typed value"

    def _clean_up(self) -> str:
        report = self._delete()
        current_session().journal.database.close()
        self._folder.cleanup()
        return report

    def _ask(self, prompt: str, **options: Any) -> Turn:
        with redirect_stderr(io.StringIO()):  # its notices are no part of the report
            turn: Turn = public.ask(prompt, raw=True, **options)
        if self._word not in turn.text:
            raise ServiceError("The answer lacks the word that the model had been given.", "failed")
        return turn

    async def _forget(self, context: TurnContext) -> str:
        endpoint, sent = Endpoint.choose(context.settings, context.settings.model), context.replay.sent
        own = [place for place in sent.places() if place[0].notebook == context.replay.owner.notebook]
        ids = {item.id for item in sent.sent_from(own)}
        for id in ids:
            client = await context.client(endpoint)
            await with_retries(partial(client.delete, id), context.settings.retries)
        sent.drop(ids)
        return f"{plural(len(ids), 'interaction')} deleted from the service"
