title: Top k
description: How many target articles may count as d' for one source article.
sweep:
  top_k: [1, 2, 3]
