# The paper's grid.
when family=nrms:
  alignment_weight: [0, 0.2, 0.4, 0.6, 0.8, 1.0]
  source_weight: [0, 0.2, 0.4, 0.6, 0.8, 1.0]
