title: Main table
description: XLingNRMS, the paper's recipe and baselines, an untrained model and RecBole's own models.
shots: [0, 2, 4]
variants:
  XLingNRMS: {}
  Paper's recipe: {sentence_vectors: false, weight_averaging: false}
  Masking alone: {sentence_vectors: false, weight_averaging: false, alignment_weight: 0}
models: [
  NRMS, SourceTarget, TranslationTarget, SourceTranslatedTarget, Bilingual, TDAR,
  SentenceCosine,
  Random, Pop, ItemKNN, EASE, BPR, NeuMF, LightGCN,
  GRU4Rec, NARM, SASRec, BERT4Rec,
  FM, DeepFM, WideDeep, DCN,
]
