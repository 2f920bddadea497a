"""The request that a prompt's options and the settings make, before any tool is added."""

from typing import Any

from ..api.endpoint import Endpoint
from ..api.models import facts_of
from ..conversation.node import Node
from ..options import Options
from ..turn.spec import RequestSpec
from .placing import chosen_model
from .session import Session
from .speech import speech_settings


def base_spec(session: Session, options: Options, node: Node) -> RequestSpec:
    """The model and its settings, with no tools yet."""
    settings = session.settings

    def chosen(name: str) -> Any:
        if options.has(name):
            return getattr(options, name)
        return getattr(settings, name)

    model = chosen_model(settings, options, node)
    config = {
        "thinking_level": chosen("think"),
        "max_output_tokens": chosen("max_tokens"),
        "seed": chosen("seed"),
    }
    if facts_of(model).thinks:
        config["thinking_summaries"] = "auto"
    body = {
        "model": model,
        "system_instruction": settings.system if node.system is None else node.system,
        "generation_config": {name: value for name, value in config.items() if value is not None},
        "service_tier": chosen("tier"),
    }
    body = {name: value for name, value in body.items() if value}
    if facts_of(model).takes_prompt_alone:
        body = speech_settings(body)
    return RequestSpec(
        Endpoint.choose(settings, model, session.folder),
        body,
        max_rounds=settings.max_rounds,
        private=node.private,
        fresh=options.fresh or session.tree.cell.fresh,
    )
