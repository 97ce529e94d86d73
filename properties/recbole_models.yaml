# The models of RecBole 1.2.0 and 1.2.1 by family, for what must be known of them before torch is
# imported. A model that the installed version lacks is skipped. A test compares the names and the
# unlisted keys with the installed version's source.
#   unlisted_keys: settings that its code reads, and that its YAML file lacks.
#   unread_keys: settings of its YAML file or its family that no code of its reads.
#   defaults_file: the file in RecBole's quick_start_config that replaces its family's.
#   example_file: the file there that is added for ml-100k.

general:
  ADMMSLIM:
  AsymKNN:
  BPR:
  CDAE:
  ConvNCF:
    unlisted_keys: [LABEL_FIELD]
  DGCF:
    unlisted_keys: [train_batch_size]
  DiffRec:
    unlisted_keys: [norm]
  DMF:
    unlisted_keys: [LABEL_FIELD, RATING_FIELD]
    unread_keys: [embedding_size]
  EASE:
  ENMF:
  FISM:
    unlisted_keys: [LABEL_FIELD]
  GCMC:
  ItemKNN:
  LDiffRec:
    unlisted_keys: [norm]
  LightGCN:
    unlisted_keys: [require_pow]
  LINE:
  MacridVAE:
  MultiDAE:
  MultiVAE:
  NAIS:
    unlisted_keys: [LABEL_FIELD]
  NCEPLRec:
    unlisted_keys: [seed]
  NCL:
  NeuMF:
    unlisted_keys: [LABEL_FIELD]
  NGCF:
  NNCF:
    unlisted_keys: [LABEL_FIELD]
  Pop:
  RaCT:
  Random:
    unlisted_keys: [seed]
  RecVAE:
  SGL:
  SimpleX:
    unlisted_keys: [require_pow, train_neg_sample_args]
  SLIMElastic:
  SpectralCF:

knowledge:
  CFKG:
  CKE:
  KGAT:
    unread_keys: [train_rec_step, train_kg_step]
  KGCN:
  KGIN:
  KGNNLS:
  KTUP:
  MCCLK:
  MKR:
    unlisted_keys: [LABEL_FIELD]
    unread_keys: [train_rec_step, train_kg_step]
  RippleNet:
    unlisted_keys: [LABEL_FIELD]

sequential:
  BERT4Rec:
  Caser:
  CORE:
    unlisted_keys: [ITEM_ID_FIELD, LIST_SUFFIX]
  DIEN:
    unlisted_keys: [LABEL_FIELD, NEG_PREFIX, numerical_features]
    defaults_file: sequential_DIN
    example_file: sequential_DIN_on_ml-100k
  DIN:
    unlisted_keys: [LABEL_FIELD, numerical_features]
    defaults_file: sequential_DIN
    example_file: sequential_DIN_on_ml-100k
  FDSA:
    example_file: special_sequential_on_ml-100k
  FEARec:
    unlisted_keys: [MAX_ITEM_LIST_LENGTH, contrast, sim, tau, train_batch_size, use_filter]
  FOSSIL:
  FPMC:
  GCSAN:
  GRU4Rec:
  GRU4RecCPR:
  GRU4RecF:
    example_file: special_sequential_on_ml-100k
  GRU4RecKG:
    defaults_file: sequential_embedding_model
  HGN:
  HRM:
    unlisted_keys: [reg_weight]
  KSR:
    unlisted_keys: [ENTITY_ID_FIELD, RELATION_ID_FIELD]
    defaults_file: sequential_embedding_model
  LightSANs:
  NARM:
  NextItNet:
  NPE:
  RepeatNet:
    unread_keys: [loss_type]
  S3Rec:
    unlisted_keys: [LIST_SUFFIX]
    example_file: special_sequential_on_ml-100k
  SASRec:
  SASRecCPR:
  SASRecF:
    example_file: special_sequential_on_ml-100k
  SHAN:
  SINE:
  SRGNN:
  STAMP:
  TransRec:

context:
  AFM:
  AutoInt:
    unlisted_keys: [has_residual]
  DCN:
  DCNV2:
  DeepFM:
  DSSM:
  EulerNet:
  FFM:
  FiGNN:
  FM:
  FNN:
  FwFM:
  KD_DAGFM:
    unlisted_keys: [cin]
  LR:
  NFM:
  PNN:
  WideDeep:
  xDeepFM:
