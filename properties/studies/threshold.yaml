title: Similarity threshold
description: The least cosine at which a target article counts as d', and the share of them that do.
sweep:
  similarity_threshold: [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]
