"""Whatever the user does, the server sees the history that a simple model of the notebook predicts."""

from itertools import count

from harness import said
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test


def test_the_history_follows_the_notebook(nb, server):
    numbers = count()

    class Notebook(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.prompts, self.deleted, self.unsent = {}, set(), []
            self.restart()

        @rule()
        def restart(self):
            nb.restart()
            self.follows, self.histories, self.head = {}, {}, None

        def answered(self, cell):
            """That cell if it holds an answer, else the nearest one before it."""
            while cell and (cell in self.deleted or cell not in self.histories):
                cell = self.follows[cell]
            return cell

        def run(self, cell):
            before = self.histories.get(self.answered(self.follows.setdefault(cell, self.head)), [])
            history = [turn for turn in before if turn[0] not in self.deleted] + [(cell, self.prompts[cell])]
            self.histories[cell], self.head = history, cell
            nb.run(f"%gemini -o seen {self.prompts[cell]}", cell, deletedCells=self.unsent)
            self.unsent = []
            assert nb.value("seen").split() == [prompt for _, prompt in history]

        @rule()
        def add(self):
            cell = f"c{next(numbers)}"
            self.prompts[cell] = cell
            self.run(cell)

        @precondition(lambda self: self.prompts)
        @rule(pick=st.integers(0, 50), action=st.sampled_from(["run", "run", "edit", "delete"]))
        def change(self, pick, action):
            cell = list(self.prompts)[pick % len(self.prompts)]
            if action == "delete":
                del self.prompts[cell]
                self.deleted.add(cell)
                self.unsent.append(cell)
                return
            self.prompts[cell] += "e" * (action == "edit")
            self.run(cell)

        @precondition(lambda self: self.answered(self.head))
        @rule()
        def undo(self):
            del self.histories[self.answered(self.head)]
            nb.run("%chain undo", deletedCells=self.unsent)
            self.unsent = []

        @rule()
        def expire(self):
            server.service.runs.clear()

    server.rules.append(lambda request: {"say": " ".join(said(request))})
    run_state_machine_as_test(Notebook, settings=settings(max_examples=10, stateful_step_count=25))
