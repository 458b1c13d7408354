title: Headline
description: The README's first table.
shots: [0, 4]
variants:
  XLingNRMS: {}
  Paper's recipe: {sentence_vectors: false, weight_averaging: false}
models: [SentenceCosine]
