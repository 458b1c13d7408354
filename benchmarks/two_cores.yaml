# The paper's recipe and all baselines but SentenceCosine use the paper's kind of encoder.
sentence_encoder: &papers sentence-transformers/distiluse-base-multilingual-cased-v2

# Shorter training, so that all studies in both directions fit into a few hours on two cores.
when family=nrms:
  when source_format=mind:
    epochs: 6
  when source_format=ebnerd:
    epochs: 2  # Each has over five times the clicks.
when model=NRMS:
  epochs: 20
when model=XLingNRMS:
  sentence_encoder: &default sentence-transformers/paraphrase-multilingual-mpnet-base-v2
  when source_format=mind:
    epochs: 4
  when source_weight=0:
    epochs: 20
  when sentence_vectors=false:
    sentence_encoder: *papers
    when source_format=mind:
      epochs: 6
when family=cosine:
  sentence_encoder: *default
when family=counting:
  sentence_encoder: *default
when family=tdar:
  pretrain_epochs: 2
  epochs: 6
when family=sequential:
  history_examples: 2
  epochs: 8
  stopping_step: 3
when family=context:
  history_examples: 2
  stopping_step: 5
