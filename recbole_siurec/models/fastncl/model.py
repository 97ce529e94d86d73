"""NCL: LightGCN whose table is contrasted with its second layer, and with its cluster centres."""

from typing import TypeAlias

from recbole.data.interaction import Interaction
from torch import Tensor, nn
from typing_extensions import override

from recbole_siurec.base.batch import Batch
from recbole_siurec.models.fastncl.kmeans import kmeans, nearest_centres
from recbole_siurec.models.fastncl.settings import FastNCLSettings
from recbole_siurec.models.general.lightgcn import LightGCN
from recbole_siurec.nn.losses import info_nce, norm_sum
from recbole_siurec.nn.propagation import layer_mean, linear_layers

_CONTRAST_LAYER = 2  # the first that brings users to users and items to items


class FastNCL(LightGCN):
    """NCL (Lin et al., WWW 2022), without faiss.

    Z is LightGCN's, and c(x) gives each row's nearest k-means centre, which has no gradient.

        S(a) = B · NCE(E²[a], E⁰[a])          the softmax runs over all users, or all items
        P(a) = B · NCE(E⁰[a], c(E⁰[a]))       the softmax runs over that side's centres
        loss = BPR(Z) + λ_s (S(u) + α S(i)) + λ_p (P(u) + P(i)) + λ FRO(E⁰[u], E⁰[i], E⁰[j]) / B

    In the variant `selfrec`, P's softmax runs over the batch's c(E⁰[a]), and the L2 term is
    λ FRO(Z[u], Z[i], Z[j]) / B².

    - The two contrasts are sums over `contrast_rows` pairs, so their weights hold for that number.
      In a larger batch, S's positive term is averaged over all pairs, which keeps its size and
      takes away its noise.
    - k-means is Lloyd's, for 25 rounds on at most 256 rows a centre. It runs before each epoch
      after the warm-up, so a plain `Trainer` is refused.
    - Early stopping waits until `warm_up_epochs` are over.

    RecBole's keys `ssl_temp`, `ssl_reg`, `alpha`, `proto_reg`, `num_clusters` and `warm_up_step`
    work too. The name `NCL` gives RecBole's own model.

    Attributes:
        centres: The users' centres and the items' centres. During the warm-up there are none, and
            P is 0.
    """

    Settings: TypeAlias = FastNCLSettings
    settings: FastNCLSettings
    search_space = """
        temperature choice [0.05, 0.1]
        structure_weight choice [1e-7, 1e-6]
        n_prototypes choice [10, 1000]
    """
    reads_require_pow = False
    trainer = "recbole_siurec.models.fastncl.trainer:NCLTrainer"
    needs_trainer = True
    tables_per_layer = 4
    centres: list[Tensor] | None = None

    @override
    def initialise(self, side: Tensor) -> None:
        nn.init.xavier_uniform_(side)

    def find_centres(self) -> None:
        """Cluster the table's users and its items, and keep the result as `centres`."""
        sides = self.without_padding(self.table)
        self.centres = [kmeans(side, self.settings.n_prototypes) for side in sides]

    @override
    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        kernels = self.kernels
        settings = self.settings
        batch = self.batch(interaction)
        depth = max(_CONTRAST_LAYER, self.n_layers)
        layers = linear_layers(kernels, self.graph, self.table, batch.rows, depth)
        output = layer_mean(layers[: self.n_layers + 1])

        structure = self._structure_contrast(batch, layers[0], layers[_CONTRAST_LAYER])
        prototypes = self._prototype_contrast(*batch.pairs(layers[0], settings.contrast_rows))

        n_pairs = batch.size * self.n_ranks
        n_summed = min(n_pairs, settings.contrast_rows or n_pairs)  # the contrasts are sums
        bpr = kernels.bpr(output, *batch.triples)
        if settings.variant == "authors":
            l2 = settings.reg_weight / n_pairs * norm_sum(kernels, layers[0], *batch.triples)
        else:
            l2 = settings.reg_weight / n_pairs**2 * norm_sum(kernels, output, *batch.triples)
        return {
            "bpr": bpr,
            "contrast": settings.structure_weight * n_summed * structure,
            "prototypes": settings.prototype_weight * n_summed * prototypes,
            "l2": l2,
        }

    def _structure_contrast(self, batch: Batch, table_rows: Tensor, far_rows: Tensor) -> Tensor:
        """Return (S(u) + α S(i)) / B, from E⁰ and E² at the batch's rows.

        Only the softmax's denominators are limited to `contrast_rows` pairs. If the positives were
        too, a few rows would get large gradients, and Adam would then damp their steps for BPR.
        """
        kernels = self.kernels
        settings = self.settings
        queries = kernels.unit_rows(far_rows) / settings.temperature
        positive_logits = (queries * kernels.unit_rows(table_rows)).sum(1)

        def contrast(ids: Tensor, side: Tensor) -> Tensor:
            some_queries = queries.index_select(0, ids[: settings.contrast_rows])
            log_partition = kernels.log_partition(some_queries, kernels.unit_rows(side), False)
            return log_partition - positive_logits.index_select(0, ids).mean()

        all_users, all_items = self.without_padding(self.table)
        of_users = contrast(batch.users, all_users)
        return of_users + settings.item_weight * contrast(batch.positives, all_items)

    def _prototype_contrast(self, users: Tensor, items: Tensor) -> Tensor:
        """Return (P(u) + P(i)) / B for the batch's rows of the table."""
        total = users.new_zeros(())
        if self.centres is None:
            return total
        for vectors, centres in zip((users, items), self.centres, strict=True):
            nearest = centres.index_select(0, nearest_centres(vectors.detach(), centres))
            pool = centres if self.settings.variant == "authors" else None
            total = total + info_nce(
                self.kernels, vectors, nearest, self.settings.temperature, pool
            )
        return total
