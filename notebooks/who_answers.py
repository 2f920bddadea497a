"""Lets a lesson run with no key, and says who will answer. Your own notebooks do not need it.

`%run who_answers.py --needs-gemini` is for a lesson that a local model cannot do.
"""

import sys
from pathlib import Path

from jupyter_interactions import configure
from jupyter_interactions.api.endpoint import Endpoint, find_key
from jupyter_interactions.magics import current_session


def _choose() -> str:
    settings = current_session().settings
    kind = Endpoint.choose(settings, settings.model).kind
    if kind == "vertex" or (kind == "gemini" and find_key(Path.cwd())):
        return "Gemini answers this lesson."
    if kind == "local" and "--needs-gemini" not in sys.argv:
        return "The local model answers this lesson."
    configure(model="scripted", script=str(Path(__file__).absolute().with_name("lessons.json")))
    return "This lesson's answers are scripted: no model is asked. For Gemini's, set GEMINI_API_KEY."


print(_choose())
