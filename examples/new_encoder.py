"""A graph encoder that returns to its table at every layer, as personalised PageRank does."""

from typing import ClassVar

from pydantic import Field

from recbole_siurec import GraphRecommender


class Restarting(GraphRecommender):
    class Settings(GraphRecommender.Settings):
        restart: float = Field(0.2, ge=0, le=1, description="The table's share of each layer.")

    defaults: ClassVar = {"n_layers": 3, "learning_rate": 0.01, "weight_decay": 1e-6}
    search_space = """
        restart uniform 0.05,0.5
        n_layers choice [2, 3, 4]
    """

    def output(self, rows):
        restart = self.settings.restart
        x = self.table
        for _ in range(self.settings.n_layers):
            x = (1 - restart) * self.kernels.product(self.graph, x) + restart * self.table
        return x[rows.nodes]

    def loss_terms(self, interaction):
        batch = self.batch(interaction)
        output = self.output(batch.rows)
        return {"bpr": self.kernels.bpr(output, batch.users, batch.positives, batch.negatives)}
