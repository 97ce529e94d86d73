# This package's models, for what must be known of them before torch is imported.
#   suits: its line in `recbole-siurec models`, which keeps this order.
#   module: where the class is, below recbole_siurec.models. Its folder has its settings.py.
#   abilities: those that the class declares.
#   aliases: other names for its settings, each with the key that it stands for.
# A test compares each row with its class.
Auto:
  suits: "A shop's or a site's log: it ranks the picks of several models."
  module: auto.model
  abilities: [reads_events, has_ranker]
SIURec:
  suits: "Vectors of users and items from a graph model that weights its own loss."
  module: siurec.model
  abilities: [has_vectors]
SIURecPlus:
  suits: "Accuracy without tuning: SIURec blended with NormEASE."
  module: siurec.plus_model
  abilities: [has_vectors, scores_histories]
NormEASE:
  suits: "Nearly that accuracy, several times sooner: a linear item-item model."
  module: normease.model
  abilities: [scores_histories]
iALS:
  suits: "Vectors within seconds, by alternating least squares."
  module: general.ials
  abilities: [has_vectors]
ChebyCF:
  suits: "Large sparse data, with no training: a filter on the graph."
  module: general.chebycf
  abilities: [scores_histories]
RP3beta:
  suits: "A quick baseline for large sparse data: a random walk of three steps."
  module: general.rp3beta
  abilities: [scores_histories]
WeightedItemKNN:
  suits: "A quick baseline that is easy to explain: cosines between items."
  module: general.weighteditemknn
  abilities: [scores_histories]
FastSASRec:
  suits: "The next item, from the order of a user's earlier ones."
  module: sequential.model
  abilities: [needs_order, learns_every_step]
TransE:
  suits: "Items with a knowledge graph, whose relations are translations."
  module: knowledge.transe
  abilities: [has_vectors, needs_knowledge_graph]
CompGCN:
  suits: "Items with a knowledge graph, by convolutions over its relations."
  module: knowledge.compgcn
  abilities: [has_vectors, needs_knowledge_graph]
DPP:
  suits: "Completing baskets, by a determinantal point process."
  module: dpp.model
  abilities: [scores_histories]
Cooccurrence:
  suits: "The baseline for baskets: how often two items are taken together."
  module: dpp.cooccurrence
  abilities: [scores_histories]
NAC:
  suits: "Research on architecture search: it picks an operator for each layer."
  module: nac.model
  abilities: [has_vectors]
LightGCN:
  suits: "The usual graph baseline, and a steady choice on dense data."
  module: general.lightgcn
  abilities: [has_vectors]
LightGCNpp:
  suits: "LightGCN with more to tune: uneven weights of degrees and layers."
  module: general.lightgcnpp
  abilities: [has_vectors]
SGL:
  suits: "A contrastive baseline, which compares two graphs with edges dropped."
  module: general.sgl
  abilities: [has_vectors]
  aliases:
    ssl_tau: temperature
    ssl_weight: cl_weight
    type: augmentation
SimGCL:
  suits: "A contrastive baseline, which compares two noisy passes."
  module: general.simgcl
  abilities: [has_vectors]
XSimGCL:
  suits: "Sparse data: SimGCL's idea at the cost of one pass."
  module: general.xsimgcl
  abilities: [has_vectors]
AdaGCL:
  suits: "A contrastive baseline, which learns its two views of the graph."
  module: adagcl.model
  abilities: [has_vectors]
LightGCL:
  suits: "A contrastive baseline, which compares with a low-rank graph."
  module: general.lightgcl
  abilities: [has_vectors]
FastNCL:
  suits: "A contrastive baseline with clusters: NCL without faiss."
  module: fastncl.model
  abilities: [has_vectors]
  aliases:
    ssl_temp: temperature
    ssl_reg: structure_weight
    alpha: item_weight
    proto_reg: prototype_weight
    num_clusters: n_prototypes
    warm_up_step: warm_up_epochs
EGCF:
  suits: "Large sparse data: a contrastive model in which only items have a table."
  module: general.egcf
  abilities: [has_vectors]
DCCF:
  suits: "Sparse data: a contrastive baseline that learns intents."
  module: general.dccf
  abilities: [has_vectors]
BIGCF:
  suits: "Large sparse data: intents, and a contrast of users with items."
  module: general.bigcf
  abilities: [has_vectors]
BSL:
  suits: "Sparse data: LightGCN under a softmax loss."
  module: general.bsl
  abilities: [has_vectors]
DirectAU:
  suits: "Sparse data: alignment and uniformity, without negative items."
  module: general.directau
  abilities: [has_vectors]
GraphAU:
  suits: "Sparse data: DirectAU with alignment across the graph's hops."
  module: general.graphau
  abilities: [has_vectors]
AUPlus:
  suits: "Sparse data: DirectAU with a contrast of noisy inputs."
  module: general.auplus
  abilities: [has_vectors]
ProtoAU:
  suits: "A baseline with alignment and uniformity of prototypes."
  module: general.protoau
  abilities: [has_vectors]
BOD:
  suits: "A baseline for noisy data, which learns a weight for each pair."
  module: bod.model
  abilities: [has_vectors]
