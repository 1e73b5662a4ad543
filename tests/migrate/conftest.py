import pytest

from graphsafe.analysis.run.results import Analysis


@pytest.fixture
def analyses(monkeypatch):
    """The world of each analysis that is made."""
    made, make = [], Analysis.__init__

    def noted(self, *arguments, **options):
        make(self, *arguments, **options)
        made.append(self.world)

    monkeypatch.setattr(Analysis, "__init__", noted)
    return made
