import torch
from recbole.model.abstract_recommender import SequentialRecommender
from recbole.utils import InputType


class Fading(SequentialRecommender):
    input_type = InputType.POINTWISE
    defaults = {"fade": 0.7, "train_neg_sample_args": None}  # noqa: RUF012

    def __init__(self, config, dataset):
        super().__init__(config, dataset)
        self.fade = config["fade"]
        self.item_embedding = torch.nn.Embedding(self.n_items, 32)
        torch.nn.init.normal_(self.item_embedding.weight, std=0.1)

    def full_sort_predict(self, interaction):
        items = interaction[self.ITEM_SEQ]
        steps_back = interaction[self.ITEM_SEQ_LEN][:, None] - (items > 0).cumsum(1)
        weights = (items > 0) * self.fade**steps_back
        taste = (weights[..., None] * self.item_embedding(items)).sum(1)
        return taste @ self.item_embedding.weight.T

    def predict(self, interaction):
        return self.full_sort_predict(interaction).gather(1, interaction[self.ITEM_ID][:, None])[
            :, 0
        ]

    def calculate_loss(self, interaction):
        scores = self.full_sort_predict(interaction)
        return torch.nn.functional.cross_entropy(scores, interaction[self.ITEM_ID])
