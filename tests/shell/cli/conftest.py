import sys

import pytest

from support.command_line import OFFICE, SHOP


@pytest.fixture
def shop(tmp_path, monkeypatch):
    """Work in a folder with `shop.py`. Gives the ledger that its refunds are written to."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "shop.py").write_text(SHOP)
    (tmp_path / "office.py").write_text(OFFICE)
    return tmp_path / "ledger"
