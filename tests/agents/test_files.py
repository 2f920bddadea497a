import csv
import json
from contextlib import suppress

import pytest
from harness import SHARED, agent_file, write
from hypothesis import given
from hypothesis import strategies as st

from jupyter_interactions.agents.catalogue import CatalogueReader
from jupyter_interactions.agents.definitions import agent_of, read_agents, read_skill
from jupyter_interactions.agents.frontmatter import FileProblem, parse
from jupyter_interactions.agents.grants import ALL
from jupyter_interactions.agents.instructions import subagent_prompt
from jupyter_interactions.api.models import resolve_model

CLEAN = "---\nname: a\ndescription: Checks 図表 and prose.\ntools: [read_file, grep_search]\n---\nBe brief.\n"


@pytest.fixture
def load(folder, home, monkeypatch):
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("USERPROFILE", str(home))
    library = CatalogueReader(folder / "notes")

    def catalogue(files=None):
        write(folder, files or {})
        return library.catalogue(["antigravity"])

    return catalogue


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-16"),
        "\n" + CLEAN.replace("---\n", "---  \n"),
        CLEAN.replace("and prose", "\n  and\n  prose"),
        CLEAN.replace("[read_file, grep_search]", "Read, Grep"),
        CLEAN.replace("[read_file, grep_search]", "\n\t- read_file\n\t- search_file_content"),
        CLEAN.replace("[read_file, grep_search]", "\n- Read\n- Grep\n- Task\n- Bash(git log, Write, x:*)"),
        CLEAN.replace("[read_file, grep_search]", "Read, Bash(a, Write, b), Grep"),
        CLEAN.replace("tools:", "color: blue\nodd: [unclosed\nallowed-tools:"),
        CLEAN.replace("name: a\n", "# a comment\n"),
        CLEAN.replace("grep_search]", "grep_search, Bash]\ndisallowedTools: Bash(rm:*)"),
    ],
)
def test_files_as_people_save_them(load, text):
    agent = load({".gemini/agents/a.md": text}).agents["a"]
    assert (agent.description, agent.grant.own, agent.prompt) == (
        "Checks 図表 and prose.",
        ["read_file", "grep_search"],
        "Be brief.",
    )


@pytest.mark.parametrize(
    ("lines", "line", "cause"),
    [
        ("tools:", 4, "must list"),
        ("tools: null", 4, "must list"),
        ("tools: [read_file", 4, "invalid YAML"),
        ("tools:\n  write: false", 4, "must list"),
        ("  tools: [read_file]", 4, "indented"),
        ("tools [read_file]", 4, "key: value"),
        ("toolz: [read_file]", 4, "meant as"),
        ("tools: [glob]\ntools: '*'", 5, "twice"),
        ("permission:\n  edit: deny", 4, "honoured"),
        ("max_turns: many", 4, "number"),
        ("mcp_servers: [a]", 4, "mapping"),
        ("agent_card_url: x\nauth: {type: oauth}", 5, "apiKey"),
    ],
)
def test_an_unclear_file_is_listed_with_its_line_and_the_rest_load(load, lines, line, cause):
    found = load(agent_file("bad", lines) | agent_file("good"))
    ((path, problem),) = found.problems
    assert path.name == "bad.md" and problem.startswith(f"line {line}:") and cause in problem
    assert "good" in found.agents and "bad" not in found.agents


def test_access_is_never_widened(load):
    agents = load(
        agent_file("none", "tools: []")
        | agent_file("odd", "tools: view_file")
        | agent_file("all")
        | agent_file("star", "tools: *")
    ).agents
    assert [agents[name].grant.own for name in ("none", "odd", "all", "star")] == [
        [],
        [],
        list(ALL),
        list(ALL),
    ]


def test_a_colon_and_placeholders_stay_text(load):
    agent = load(
        {".gemini/agents/a.md": "---\nname: My Helper\ndescription: Use when: yes\n---\n${query} ${OTHER}"}
    ).agents["my-helper"]
    assert (
        agent.description == "Use when: yes"
        and subagent_prompt(agent, "${today}", "m") == "${today} ${OTHER}"
    )


def test_discovery_precedence_and_edits(load, folder, home):
    write(
        home,
        agent_file("a", "model: pro")
        | agent_file("mine")
        | {"shared.md": CLEAN.replace("name: a", "name: linked")},
    )
    files = (
        agent_file("a")
        | agent_file("generalist")
        | {".gemini/agents/README.md": "hi", ".gemini/agent/x.md": CLEAN}
    )
    write(folder / "notes", agent_file("near"))
    load(files)
    (folder / ".gemini/agents/link.md").symlink_to(home / "shared.md")
    found = load()
    assert [found.agents[name].origin for name in ("a", "mine", "near", "linked", "generalist")] == [
        "project",
        "user",
        "project",
        "project",
        "built in",
    ]
    assert sorted(path.name for path, _ in found.problems) == ["a.md", "agent", "generalist.md"]
    assert load(agent_file("a", "max_turns: 3")).agents["a"].max_turns == 3


def test_settings(load, home):
    write(home, {".gemini/settings.json": json.dumps({"skills": {"disabled": ["Off"]}})})
    skills = {
        f"{place}/skills/{name}/SKILL.md": f"---\nname: {name}\ndescription: {place}\n---\n"
        for name in ("on", "off")
        for place in (".gemini", ".agents")
    }
    settings = """\ufeff{ // ours
      "agents": {"overrides": {"generalist": {"enabled": false}, "a": {"tools": ["glob"], "modelConfig": {"model": "pro"}, "runConfig": {"maxTurns": 2}}}},
    }"""
    found = load(agent_file("a") | skills | {".gemini/settings.json": settings})
    agent = found.agents["a"]
    assert "generalist" not in found.agents and (agent.grant.own, agent.model, agent.max_turns) == (
        ["glob"],
        "pro",
        2,
    )
    assert {name: skill.description for name, skill in found.skills.items()} == {"on": ".agents"}
    off = load(
        {".gemini/settings.json": '{"experimental": {"enableAgents": false}, "skills": {"enabled": false}}'}
    )
    assert not off.agents and not off.skills
    with pytest.raises(Exception, match="line 2"):
        load({".gemini/settings.json": '{\n"a" 1}'}).check()


@pytest.mark.parametrize(
    ("name", "model", "said"),
    [("inherit", "main", False), ("pro", "gemini-pro-latest", False), ("gemini-2.0-flash", "gemini-flash-latest", True),
     ("Gemini 3 Pro (low)", "gemini-pro-latest", True), ("gemini-3.1-pro-preview", "gemini-3.1-pro-preview", False), ("gpt-5", "main", True)],
)  # fmt: skip
def test_models(name, model, said):
    assert resolve_model(name, "main") == (model, said) and resolve_model(name, "local") == ("local", False)


PIECES = [
    "---\n",
    "name: a\n",
    "description:",
    "tools:",
    " [",
    "]",
    "- ",
    "\n",
    "  ",
    "\t",
    "Read",
    ":",
    "*",
    "&x",
    "{",
    "}",
    '"',
    "|",
    "#",
    "?",
    "\0",
    "mcp_servers:",
    "skills:",
    "auth:",
]


@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_any_front_matter_loads_or_names_a_problem_and_grants_no_unnamed_tool(tmp_path_factory, text):
    with suppress(FileProblem):
        for matter in parse(f"---\ndescription: d\ntools: [glob]\n{text}\n---\nbody"):
            assert set(agent_of(matter, tmp_path_factory.getbasetemp() / "a/b/c.md", "user").grant.own) <= {
                "glob"
            }


@pytest.mark.skipif(not (SHARED / "agent-files").is_dir(), reason="../shared/agent-files is absent")
def test_real_files_load_unless_their_meaning_is_unclear():
    with (SHARED / "agent-files/SOURCES.tsv").open(encoding="utf-8") as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    assert len(rows) > 20
    for row in rows:
        path, read = (
            SHARED / "agent-files" / row["file"],
            read_skill if "SKILL" in row["file"] else read_agents,
        )
        if row["meaning_clear"] == "True":
            assert read(path, "user")[0].description
        else:
            with pytest.raises(FileProblem, match=r"line \d"):
                read(path, "user")


def test_files_in_subfolders_in_lower_case_or_with_no_front_matter(load, folder):
    skill = "---\ndescription: About it.\n---\nBody."
    catalogue = load(
        {
            ".gemini/skills/apa/skill.md": skill,
            ".gemini/skills/apa/examples/SKILL.md": skill,
            ".gemini/skills/stats/anova/SKILL.md": skill,
            ".gemini/skills/bare/SKILL.md": "# Bare notes\n\nDo it so.",
            ".gemini/skills/loose.md": skill,
            ".gemini/agents/team/r.md": "---\ndescription: R.\nmcp_servers: {s: {command: x}}\n---\n",
        }
    )
    assert list(catalogue.skills) == ["anova", "apa", "bare"]
    assert catalogue.skills["bare"].description == "Bare notes Do it so."
    assert catalogue.agents["r"].servers["s"].folder == folder
    assert [(path.name, "loose/SKILL.md" in cause) for path, cause in catalogue.problems] == [
        ("loose.md", True)
    ]


def test_a_broken_file_gives_its_own_fault(nb, server):
    write(
        nb.folder,
        {".gemini/skills/bad/SKILL.md": "---\nname: bad\n"} | agent_file("broken", "maxTurns: Infinity"),
    )
    assert "bad/SKILL.md cannot be used: line 1: its front matter has no closing" in nb.fails(
        "%gemini --skill bad Hi"
    )
    for line in ("%gemini Ask @broken.", "%agent @broken Hi"):
        assert "broken.md cannot be used: line 4: 'Infinity' must be a number" in nb.fails(line)
    assert not server.bodies
