"""Stock RecBole, and the best that a user could make of its LightGCN without this package."""

import copy
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.model.general_recommender.lightgcn import LightGCN
from recbole.trainer import Trainer
from recbole.utils import init_seed
from torch import Tensor

from benchmarks.timing import endless
from recbole_siurec.compat import repair_stack, without_litter

Product = Callable[[Tensor, Tensor], Tensor]


class _SymmetricProduct(torch.autograd.Function):
    """Spares torch from transposing the matrix in each backward pass."""

    @staticmethod
    def forward(ctx: Any, matrix: Tensor, x: Tensor) -> Tensor:
        ctx.matrix = matrix
        return matrix @ x

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor]:
        return None, ctx.matrix @ grad


def other_products() -> dict[str, Product]:
    products: dict[str, Product] = {"torch CSR": _SymmetricProduct.apply}
    if find_spec("torch_geometric"):
        from torch_geometric.nn import LGConv

        layer = LGConv(normalize=False)
        products["PyTorch Geometric"] = lambda matrix, x: layer(x, matrix)
    return products


class Stock:
    """Loads a data set and builds LightGCN with RecBole's own code."""

    def __init__(self, folder: Path, **settings: Any) -> None:
        repair_stack()
        if (folder / f"{folder.name}.train.inter").exists():
            settings["benchmark_filename"] = ["train", "valid", "test"]
        settings |= {"data_path": str(folder.parent), "use_gpu": False}
        self.config = Config("LightGCN", folder.name, config_dict=settings)
        init_seed(self.config["seed"], reproducibility=True)
        self.train, self.valid, _ = data_preparation(self.config, create_dataset(self.config))
        self.model = LightGCN(self.config, self.train.dataset)

    def stepper(self, product: Product | None = None) -> Callable[[], None]:
        """The body of RecBole's epoch loop, with its own sparse product or another."""
        model = self.model if product is None else self._with(product)
        optimizer, batches = torch.optim.Adam(model.parameters()), endless(self.train)

        def step() -> None:
            optimizer.zero_grad()
            model.calculate_loss(next(batches)).backward()
            optimizer.step()

        return step

    def _with(self, product: Product) -> LightGCN:
        model = copy.deepcopy(self.model)
        matrix = model.norm_adj_matrix.coalesce().to_sparse_csr()

        def forward() -> tuple[Tensor, ...]:
            total = layer = model.get_ego_embeddings()
            for _ in range(model.n_layers):
                layer = product(matrix, layer)
                total = total + layer
            return (total / (model.n_layers + 1)).split([model.n_users, model.n_items])

        model.forward = forward
        return model

    def validator(self, users_a_batch: int | None = None) -> Callable[[], dict[str, float]]:
        """Full ranking at RecBole's default `eval_batch_size`, or at one for so many users."""
        valid, model = self.valid, self.model
        if users_a_batch:
            self.config["eval_batch_size"] = users_a_batch * model.n_items
            valid = type(valid)(self.config, valid._dataset, valid._sampler)
        with without_litter():
            trainer = Trainer(self.config, model)

        def validate() -> dict[str, float]:
            model.restore_user_e = model.restore_item_e = None
            return trainer.evaluate(valid, load_best_model=False)

        return validate
