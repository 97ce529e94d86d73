"""SIURec with one more loss term, which pulls each user toward their items."""

from pydantic import Field

from recbole_siurec import SIURec


class Pulled(SIURec):
    class Settings(SIURec.Settings):
        pull: float = Field(0.1, ge=0, description="The weight of the new term.")

    search_space = "pull choice [0, 0.1, 1]"

    def ranking_terms(self, batch, output):
        users, items = batch.pairs(output)
        distance = (users - items).square().mean()
        return super().ranking_terms(batch, output) | {"pull": self.settings.pull * distance}
