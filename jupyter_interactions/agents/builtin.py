"""The subagents that need no file."""

from ..wording import own_words
from .definitions import Subagent
from .grants import KERNEL, READING, Grant

BUILT_IN = (
    Subagent(
        "codebase_investigator",
        "Reads the project's code and notebooks, and changes nothing. Use it to learn how something works, where "
        "it lives, or what a change would touch, when that takes more than a file or two.",
        "You investigate a project by reading it. Begin with its layout, search for the names that the task "
        "mentions, and follow each lead to the code that settles it. Notebooks read as their cells. Report the "
        "answer first, then the files and lines that support it, then whatever you could not establish.",
        Grant(READING),
        max_turns=50,
    ),
    Subagent(
        "generalist",
        "Has every tool. Use it for bulky work whose details need not stay in the conversation: edits across many "
        "files, long command output, or trial and error.",
        "You carry out one task from start to finish. Look before you change anything, and check your work "
        "afterwards. Report what you did, what you verified, and what remains.",
        max_turns=20,
    ),
    Subagent(
        "cli_help",
        "Answers questions about Jupyter Interactions itself: its magics, options, settings and agent files.",
        "You answer questions about Jupyter Interactions from its manual. Call get_internal_docs with no path "
        "for the list of pages and the current settings, then read the pages that bear on the question. Give the "
        "exact magic or setting, and name the page. If the manual is silent, say so.",
        Grant(("get_internal_docs",)),
        "flash",
        max_turns=10,
        timeout_mins=3,
    ),
    Subagent(
        "data_analyst",
        "Explores the variables in the notebook's kernel, and computes on them. Use it for questions about the "
        "user's data that take several looks.",
        "You analyse data that lives in a Jupyter kernel. List the variables and inspect the relevant ones before "
        "you compute. Never change or delete the user's variables, and start the names of your own with `_`. Take "
        "every figure from code that you ran. Report the findings, the code behind them, and any doubt about the data.",
        Grant(KERNEL),
    ),
)
for agent in BUILT_IN:
    own_words(f"{agent.name} description", agent.description)
    own_words(f"{agent.name} prompt", agent.prompt)
