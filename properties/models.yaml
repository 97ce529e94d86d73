# This package's models, for what must be known of them before torch is imported.
#   module: where the class is, below recbole_siurec.models. Its folder has its settings.py.
#   abilities: those that the class declares.
#   aliases: other names for its settings, each with the key that it stands for.
# A test compares each row with its class.
AUPlus:
  module: general.auplus
  abilities: [has_vectors]
AdaGCL:
  module: adagcl.model
  abilities: [has_vectors]
Auto:
  module: auto.model
  abilities: [reads_events, has_ranker]
BIGCF:
  module: general.bigcf
  abilities: [has_vectors]
BOD:
  module: bod.model
  abilities: [has_vectors]
BSL:
  module: general.bsl
  abilities: [has_vectors]
ChebyCF:
  module: general.chebycf
  abilities: [scores_histories]
CompGCN:
  module: knowledge.compgcn
  abilities: [has_vectors, needs_knowledge_graph]
Cooccurrence:
  module: dpp.cooccurrence
  abilities: [scores_histories]
DCCF:
  module: general.dccf
  abilities: [has_vectors]
DPP:
  module: dpp.model
  abilities: [scores_histories]
DirectAU:
  module: general.directau
  abilities: [has_vectors]
EGCF:
  module: general.egcf
  abilities: [has_vectors]
FastNCL:
  module: fastncl.model
  abilities: [has_vectors]
  aliases:
    ssl_temp: temperature
    ssl_reg: structure_weight
    alpha: item_weight
    proto_reg: prototype_weight
    num_clusters: n_prototypes
    warm_up_step: warm_up_epochs
FastSASRec:
  module: sequential.model
  abilities: [needs_order, learns_every_step]
GraphAU:
  module: general.graphau
  abilities: [has_vectors]
LightGCL:
  module: general.lightgcl
  abilities: [has_vectors]
LightGCN:
  module: general.lightgcn
  abilities: [has_vectors]
LightGCNpp:
  module: general.lightgcnpp
  abilities: [has_vectors]
NAC:
  module: nac.model
  abilities: [has_vectors]
NormEASE:
  module: normease.model
  abilities: [scores_histories]
ProtoAU:
  module: general.protoau
  abilities: [has_vectors]
RP3beta:
  module: general.rp3beta
  abilities: [scores_histories]
SGL:
  module: general.sgl
  abilities: [has_vectors]
  aliases:
    ssl_tau: temperature
    ssl_weight: cl_weight
    type: augmentation
SIURec:
  module: siurec.model
  abilities: [has_vectors]
SIURecPlus:
  module: siurec.plus_model
  abilities: [has_vectors, scores_histories]
SimGCL:
  module: general.simgcl
  abilities: [has_vectors]
TransE:
  module: knowledge.transe
  abilities: [has_vectors, needs_knowledge_graph]
WeightedItemKNN:
  module: general.weighteditemknn
  abilities: [scores_histories]
XSimGCL:
  module: general.xsimgcl
  abilities: [has_vectors]
iALS:
  module: general.ials
  abilities: [has_vectors]
