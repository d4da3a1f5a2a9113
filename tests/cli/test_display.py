import re

import pytest

from app.cli.display import Styled, Table


@pytest.mark.parametrize("coloured", [False, True])
def test_columns_line_up_and_only_ever_widen(capsys, monkeypatch, coloured):
    monkeypatch.setenv("TERM", "xterm" if coloured else "dumb")
    monkeypatch.setenv("FORCE_COLOR", "1")
    table = Table("id", "n", "label", right=["n"])
    table.write([["東京", 0.25, Styled("5%s", "bold")], [None, 7, Styled(None, "bold")]])
    table.write([["a", 123456, "b"]])
    table.write([["x" * 42, None, "c"], ["y", 1, None]])
    out = capsys.readouterr().out
    assert ("\x1b[1m5%s\x1b[0m" in out) == coloured
    assert re.sub("\x1b.*?m", "", out).splitlines() == [
        "id       n  label",
        "東京  0.25  5%s",
        "         7",
        "a     123456  b",
        f"{'x' * 42}          c",
        f"{'y':40}       1",
    ]
