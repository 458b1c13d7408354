title: A transformer as the news encoder
description: The study of target users, with a fine-tuned multilingual transformer in place of NRMS's encoder.
models: [XLingNRMS, NRMS, TranslationTarget]
shots: [9]
settings:
  news_encoder: google-bert/bert-base-multilingual-cased
  target_users: 4500
sweep:
  trained_users: [500, 1500, 2500, 3500, 4500]
