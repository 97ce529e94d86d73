"""SIURec with one more loss term, which pulls each user toward their items."""

from pydantic import Field

from recbole_siurec import SIURec


class Pulled(SIURec):
    class Settings(SIURec.Settings):
        pull: float = Field(0.1, ge=0)

    search_space = "pull choice [0, 0.1, 1]"

    def ranking_terms(self, batch, output):
        users, items = batch.pairs(output)
        pull = self.settings.pull * (users - items).square().mean()
        return super().ranking_terms(batch, output) | {"pull": pull}
