when family=nrms:
  learning_rate: {low: 1.0e-4, high: 3.0e-3, log: true}
  dropout_prob: {low: 0, high: 0.5}
  alignment_weight: {low: 0, high: 1}
  source_weight: {low: 0, high: 1}
when model=XLingNRMS:
  pull_weight: {low: 0.01, high: 10, log: true}
when family=igniter:
  learning_rate: {low: 3.0e-4, high: 1.0e-2, log: true}
  dropout_prob: {low: 0, high: 0.5}
when family=tdar:
  learning_rate: {low: 1.0e-4, high: 3.0e-2, log: true}
when family=general:
  learning_rate: {low: 1.0e-4, high: 3.0e-2, log: true}
when family=sequential:
  learning_rate: {low: 1.0e-4, high: 1.0e-2, log: true}
when family=context:
  learning_rate: {low: 1.0e-4, high: 1.0e-2, log: true}
  history_examples: [2, 10, all]
when model=EASE:
  learning_rate: ~
  reg_weight: {low: 1, high: 10000, log: true}
when model=ItemKNN:
  learning_rate: ~
  k: {low: 10, high: 500, log: true}
