# The paper's design takes several times as long for an epoch as the default.
when view_size=128:
  epochs: 5
