# Small sizes for the tests. They are in a file because not every model has these settings.
n_heads: 4
attention_size: 16
