import re
from pathlib import Path

from tests.support.api import command

DOCS = Path(__file__).parents[2] / "docs"


def test_the_tutorial_works_as_written(own_postgres, url, api, monkeypatch, capsys):
    old_database = own_postgres.create("tutorial")
    variables = {"OLD_DATABASE": old_database, "THREADFOLD_URL": url, "THREADFOLD_TOKEN": api.token}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.syspath_prepend(DOCS)
    first, *rest = re.findall(r"```python\n(.*?)```", (DOCS / "tutorial.md").read_text(), re.DOTALL)
    names = {}
    exec(first, names)
    command("import_langgraph", old_database, "--user", api.user.username)
    exec("\n".join(rest), names)
    assert capsys.readouterr().out.splitlines() == [
        "trip-2 failed",
        "['plan'] changed ['budget', 'nights'] and then quote failed",
        "You can spend 300 a night.",
    ]
    assert api.thread("trip-2").texts() == ["Lisbon for three nights", "You can spend 300 a night."]
