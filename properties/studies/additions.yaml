title: Additions
description: The default XLingNRMS, less one thing at a time.
variants:
  XLingNRMS: {}
  No training: {epochs: 0}
  No source: {source_weight: 0, alignment_weight: 0}
  No appeal: {appeal: false}
  No correction: {correction: false}
  No prior penalty: {pull_weight: 0}
  No averaging: {weight_averaging: false}
  No masking or alignment: {masking: false, alignment_weight: 0}
  The paper's encoder: {sentence_encoder: sentence-transformers/distiluse-base-multilingual-cased-v2}
