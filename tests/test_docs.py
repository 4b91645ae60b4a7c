import ast
import re
import tomllib

import pytest

import scrimmage
from docs.make_config_reference import reference
from scrimmage.config.layers import Layer, combine
from tests.support import ROOT, command, metrics

GAME = "game.rocket_league"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def test_the_config_reference_is_current():
    assert (ROOT / "docs" / "config.md").read_text(encoding="utf-8") == reference()


@pytest.mark.parametrize("text", [text for page in PAGES for text in blocks(page, "toml")], ids=lambda text: text[:24])
def test_each_config_in_the_docs_is_valid(text):
    assert combine([Layer(tomllib.loads(text), ROOT, "")]) != scrimmage.RunConfig()


def test_the_rocket_league_functions_in_the_docs_train(run, tmp_path):
    page = ROOT / "docs" / "rocket-league.md"
    for block in blocks(page, "python") + blocks(page, "toml"):
        if name := re.match(r"# (parts\.\w+)", block):
            (tmp_path / name[1]).write_text(block)
    small = {"coordinator.workers": 0, "learner.steps_per_iteration": 200, "game.rocket_league.max_seconds": 1}
    scrimmage.train(tmp_path / "parts.toml", run, small | {"total_steps": 200})
    assert "game/reward/high_touch" in metrics(run)[0]


def test_the_api_page_lists_every_public_name():
    page = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert set(re.findall(r"`scrimmage\.(\w+)", page)) == {*scrimmage._MODULES, "rocket_league"}


@pytest.mark.windows
@pytest.mark.slow
def test_the_tutorials_commands_run_in_order(tmp_path, monkeypatch):
    monkeypatch.setattr("scrimmage.jobs.init.find_card", lambda: None)
    monkeypatch.setattr("scrimmage.jobs.check._MOST_TICKS", 50)
    monkeypatch.chdir(tmp_path)
    lines = re.findall(
        r"^scrimmage (.*?)(?: +#.*)?$", (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8"), re.MULTILINE
    )
    small = ["--set", "total_steps=600", "learner.steps_per_iteration=300", "coordinator.workers=0"]
    small += ["coordinator.games=2"]
    short = ["--episodes", 1, "--max-ticks", 20]
    brief = ["--matches", 1, "--set", "coordinator.workers=0"]
    brief += [f"{GAME}.match_seconds=1", f"{GAME}.max_overtime_seconds=1"]
    more = {"train": small, "resume": ["--set", "total_steps=900"], "watch": short, "ladder": brief}
    more["scout"] = brief
    for name, *arguments in map(str.split, lines):
        assert command(name, *arguments, *more.get(name, [])) == 0
    assert {line.split()[0] for line in lines} >= {"init", "train", "resume", "ladder", "report", "watch", "export"}
    assert len(metrics(tmp_path / "runs" / "bot")) == 3 and (tmp_path / "my_bot" / "bot.toml").is_file()
    assert command("init") == 2


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def links(page):
    """(path, anchor) for each link within the repository."""
    return re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page))


def anchors(page):
    titles = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def is_target(path, anchor):
    """An anchor that two headings share is no target, because the link may lead to the wrong one."""
    return path.exists() and (not anchor or anchors(path).count(anchor) == 1)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    broken = [(path, name) for path, name in links(page) if not is_target(page.parent / path if path else page, name)]
    assert not broken


def test_every_page_that_the_source_names_exists():
    folders = ["scrimmage", "configs", "examples", "benchmarks"]
    files = [file for name in folders for file in (ROOT / name).rglob("*") if file.suffix in (".py", ".toml", ".txt")]
    named = {
        (file.name, path, anchor)
        for file in files
        for path, anchor in re.findall(r"(docs/[\w-]+\.md)#?([\w-]*)", file.read_text(encoding="utf-8"))
    }
    assert named and not [(file, path, anchor) for file, path, anchor in named if not is_target(ROOT / path, anchor)]


def test_the_readmes_index_has_every_page_once_under_its_title():
    index = prose(ROOT / "README.md").partition("## Docs")[2]
    listed = [(ROOT / path, f"# {title}") for title, path in re.findall(r"\[(.*?)\]\((.*?)\)", index)]
    assert sorted(listed) == sorted((page, prose(page).splitlines()[0]) for page in PAGES[1:])


def test_each_message_on_the_trouble_page_is_in_the_source():
    trees = [ast.parse(file.read_text(encoding="utf-8")) for file in (ROOT / "scrimmage").rglob("*.py")]
    texts = "\n".join(str(node.value) for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant))
    without_code = re.sub(r"`.*?`", "", prose(ROOT / "docs" / "troubleshooting.md"))
    messages = re.findall(r'"(.*?)"', without_code)
    assert messages and not [message for message in messages if message not in texts]
