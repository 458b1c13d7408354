title: Ablation
description: In the paper's network, masking and alignment, alone and together, with and without the similar target article d'.
reference: Neither
settings:
  sentence_vectors: false
  weight_averaging: false
variants:
  Neither: {model: SourceTarget}
  Bilingual: {model: Bilingual}
  Masking, without d': {alignment_weight: 0, top_k: 0}
  Alignment, without d': {masking: false, top_k: 0}
  Both, without d': {top_k: 0}
  Masking: {alignment_weight: 0}
  Alignment: {masking: false}
  Both: {}
