"""NCL (Lin et al., WWW 2022), without faiss: contrasts with layer 2 and with cluster centres."""

from typing import TypeAlias

from recbole.data.interaction import Interaction
from torch import Tensor, nn

from recbole_siurec.models.general.kmeans import kmeans, nearest
from recbole_siurec.models.general.lightgcn import LightGCN
from recbole_siurec.models.general.settings import FastNCLSettings
from recbole_siurec.nn.losses import info_nce, norm_sum
from recbole_siurec.nn.propagation import layer_mean, linear_layers


class FastNCL(LightGCN):
    Settings: TypeAlias = FastNCLSettings
    settings: FastNCLSettings
    search_space = """
        temperature choice [0.05, 0.1]
        structure_weight choice [1e-7, 1e-6]
        n_prototypes choice [10, 1000]
    """
    reads_require_pow = False
    trainer = "recbole_siurec.models.general.fastncl_trainer:NCLTrainer"
    needs_trainer = True
    tables_per_layer = 4
    centres: list[Tensor] | None = None  # the users' and the items'; none during the warm-up

    def initialise(self, side: Tensor) -> None:
        nn.init.xavier_uniform_(side)

    def find_centres(self) -> None:
        sides = self.without_padding(self.table)
        self.centres = [kmeans(x, self.settings.n_prototypes) for x in sides]

    def _to_centres(self, x: Tensor, centres: Tensor) -> Tensor:
        pool = centres if self.settings.variant == "authors" else None
        own = centres.index_select(0, nearest(x.detach(), centres))
        return info_nce(self.kernels, x, own, self.settings.temperature, pool)

    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        batch, kernels, settings = self.batch(interaction), self.kernels, self.settings
        layers = linear_layers(kernels, self.graph, self.table, batch.rows, max(2, self.n_layers))
        output, size = layer_mean(layers[: self.n_layers + 1]), len(batch.users) * self.n_ranks
        own, second = (batch.pairs(layers[at], settings.contrast_rows) for at in (0, 2))
        pools = self.without_padding(self.table)
        users, items = (
            info_nce(kernels, anchors, positives, settings.temperature, pool)
            for anchors, positives, pool in zip(second, own, pools, strict=True)
        )
        clusters = sum(map(self._to_centres, own, self.centres or ()), output.new_zeros(()))
        summed = min(size, settings.contrast_rows or size)  # the authors' two contrasts are sums
        penalised, divisor = (
            (layers[0], size) if settings.variant == "authors" else (output, size**2)
        )
        triples = batch.users, batch.positives, batch.negatives
        return {
            "bpr": kernels.bpr(output, *triples),
            "contrast": settings.structure_weight * summed * (users + settings.item_weight * items),
            "prototypes": settings.prototype_weight * summed * clusters,
            "l2": settings.reg_weight / divisor * norm_sum(kernels, penalised, *triples),
        }
