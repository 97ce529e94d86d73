"""The data set classes, with and without a knowledge graph, and which of them a model gets."""

from functools import cache

import numpy as np
import pandas as pd
import recbole.data.dataset
from recbole.config import Config
from recbole.data.dataset import KnowledgeBasedDataset, SequentialDataset
from recbole.utils import FeatureSource, ModelType
from typing_extensions import override

from recbole_siurec.config.data_settings import DataSettings
from recbole_siurec.data.knowledge import read_knowledge
from recbole_siurec.errors import InputError
from recbole_siurec.recbole_adapter.dataset.filtering import FilteringSteps
from recbole_siurec.recbole_adapter.dataset.sequences import SequenceSteps
from recbole_siurec.recbole_adapter.dataset.splitting import SplittingSteps


class ReadDataset(FilteringSteps, SplittingSteps):
    """RecBole's `Dataset`, read by this package. `LoadingSteps` lists its further attributes.

    It is built from a `Log`, and is the form that RecBole's models and loaders take: tensors of
    numbered ids. `extract_events` gives a split's rows as `Events`, for code without torch.
    """


class ReadKnowledgeDataset(ReadDataset, KnowledgeBasedDataset):
    """A `ReadDataset` with a knowledge graph: from NAME.kg, from the catalogue, or from both."""

    @override
    def _load_data(self, token: str, dataset_path: str) -> None:
        super()._load_data(token, dataset_path)
        settings = DataSettings.from_values(self.config)
        source = self._loaded.source
        # Inside RecBole's own scripts, all models must rank the same items.
        adds_items = bool(self.config["add_linked_items"]) and not self._in_recbole_script
        knowledge = self._loaded.knowledge
        if not self.is_stored and (not self.catalog or source.side_file("kg")):
            items = np.append(self.inter_feat[self.iid_field].unique(), self._unsold_items)
            knowledge = read_knowledge(source, items, settings, self.report, adds_items)
        if knowledge and adds_items:
            linked_items = self._find_unsold(list(knowledge.links))
            self._unsold_items = pd.unique(np.append(self._unsold_items, linked_items))
        if self.catalog:
            # This imports scikit-learn, which is slow to load.
            from recbole_siurec.data.catalog.graph import add_catalog_triples

            knowledge = add_catalog_triples(knowledge, self.catalog, settings)
        assert knowledge
        self.kg_feat = knowledge.triples
        self.item2entity = knowledge.links
        self._declare_fields(self.kg_feat, dict.fromkeys(self.kg_feat, "token"), FeatureSource.KG)

    @override
    def _filter_kg_by_triple_num(self) -> None:
        if self._limits_counts("entity_kg", "relation_kg"):
            super()._filter_kg_by_triple_num()
        if self.kg_feat.empty:
            raise InputError(
                "No triple is left after entity_kg_num_interval and relation_kg_num_interval."
            )

    @override
    def _filter_link(self) -> None:
        """Leave this to `_remap_ID_all`, which RecBole also runs on data that came split."""

    @override
    def _remap_ID_all(self) -> None:
        self._drop_stale_links()
        if not self.config["keep_unlinked_items"]:
            self._drop_unlinked_items()
        super()._remap_ID_all()

    def _drop_stale_links(self) -> None:
        """Keep the links whose item and entity have both passed the filters."""
        items = self._get_rec_item_token()
        entities = self._get_entity_token()
        self.item2entity = {
            item: entity
            for item, entity in self.item2entity.items()
            if item in items and entity in entities
        }
        if not self.item2entity:
            raise InputError(
                "No item is linked to the knowledge graph after the filters on the interactions, "
                "entity_kg_num_interval and relation_kg_num_interval."
            )
        self.entity2item = {entity: item for item, entity in self.item2entity.items()}

    def _drop_unlinked_items(self) -> None:
        is_linked = self.inter_feat[self.iid_field].isin(self.item2entity).to_numpy()
        if self.benchmark_filename_list is not None:
            by_split = np.split(is_linked, np.cumsum(self.file_size_list)[:-1])
            self.file_size_list = [int(rows.sum()) for rows in by_split]
        self.inter_feat = self.inter_feat[is_linked].reset_index(drop=True)


def dataset_class(config: Config) -> type[ReadDataset]:
    """Return the class of data set that the model of RecBole's `config` is trained on."""
    model_type = config["MODEL_TYPE"]
    if model_type == ModelType.KNOWLEDGE:
        return ReadKnowledgeDataset
    if model_type == ModelType.SEQUENTIAL:
        return _sequential_class(recbole_sequence_class(config.recbole_ancestor_name))
    return ReadDataset


def recbole_sequence_class(model_name: str) -> type:
    """Return RecBole's class of data set for its sequential model of this name, or for any."""
    return getattr(recbole.data.dataset, f"{model_name or 'Sequential'}Dataset", SequentialDataset)


@cache
def _sequential_class(recbole_cls: type) -> type[ReadDataset]:
    """Return a class that puts this package's steps before those of RecBole's class."""
    has_graph = issubclass(recbole_cls, KnowledgeBasedDataset)
    reader_cls = ReadKnowledgeDataset if has_graph else ReadDataset
    return type(recbole_cls.__name__, (SequenceSteps, reader_cls, recbole_cls), {})
