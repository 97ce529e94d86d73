"""Stock RecBole, and the best that a user could make of its LightGCN without this package."""

import copy
import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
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
from recbole_siurec.recbole_adapter import no_output_dirs, repair_stack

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
        settings = {"data_path": str(folder.parent), "gpu_id": ""} | settings
        self.config = Config("LightGCN", folder.name, config_dict=settings)
        init_seed(self.config["seed"], reproducibility=True)
        self.train, self.valid, _ = data_preparation(self.config, create_dataset(self.config))
        self.model = LightGCN(self.config, self.train.dataset).to(self.config["device"])

    def stepper(self, product: Product | None = None) -> Callable[[], None]:
        """The body of RecBole's epoch loop, with its own sparse product or another."""
        model = self.model if product is None else self._with(product)
        optimizer, batches = torch.optim.Adam(model.parameters()), endless(self.train)

        def step() -> None:
            optimizer.zero_grad()
            model.calculate_loss(next(batches).to(self.config["device"])).backward()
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
        with no_output_dirs():
            trainer = Trainer(self.config, model)

        def validate() -> dict[str, float]:
            model.restore_user_e = model.restore_item_e = None
            return trainer.evaluate(valid, load_best_model=False)

        return validate


_kept: dict[str, Any] = {}  # in the process of `Apart`


def _load(folder: Path, settings: dict[str, Any]) -> None:
    _kept["data"] = Stock(folder, **settings)


def _prepare_steps() -> tuple[list[str], int]:
    products = {"stock": None, **other_products()}
    _kept.update({name: _kept["data"].stepper(product) for name, product in products.items()})
    return list(products), len(_kept["data"].train)


def _prepare_validation(users_a_batch: int | None) -> Any:
    _kept["validation"] = _kept["data"].validator(users_a_batch)
    return _kept["data"].model.get_ego_embeddings().detach().numpy()


def _vectors(users: Any, items: Any) -> list[Any]:
    dataset, tables = _kept["data"].train.dataset, _kept["data"].model.forward()
    sides = zip(tables, (dataset.uid_field, dataset.iid_field), (users, items), strict=True)
    return [x.detach().numpy()[dataset.token2id(field, list(ids))] for x, field, ids in sides]


def _call(name: str) -> Any:
    return _kept[name]()


class Apart(ProcessPoolExecutor):
    """`Stock` in a process of its own, since this package changes how its process allocates."""

    def __init__(self) -> None:
        context = multiprocessing.get_context("spawn")
        super().__init__(1, context, torch.set_num_threads, (torch.get_num_threads(),))

    def _do(self, work: Callable[..., Any], *arguments: Any) -> Any:
        return self.submit(work, *arguments).result()

    def load(self, folder: Path, settings: dict[str, Any]) -> None:
        self._do(_load, folder, settings)

    def steppers(self) -> tuple[dict[str, Callable[[], Any]], int]:
        """A step with each sparse product, and the steps of an epoch."""
        names, steps = self._do(_prepare_steps)
        return {name: partial(self._do, _call, name) for name in names}, steps

    def vectors(self, like: Any) -> list[Any]:
        """The users' and the items', in the order of that data set."""
        fields = like.uid_field, like.iid_field
        return self._do(_vectors, *(like.field2id_token[field].tolist() for field in fields))

    def validator(self, users_a_batch: int | None = None) -> tuple[Callable[[], Any], Any]:
        """A validation, and the table that it ranks with."""
        return partial(self._do, _call, "validation"), self._do(_prepare_validation, users_a_batch)
