title: Cascades
description: IGNiteR beside the paper's design, counting rules, text-only models and RecBole's own, on the same impressions.
about: IGNiteR
shots: [all]
variants:
  IGNiteR: {}
  Paper's design: {
    ties: false, recent_adoption: false, weight_averaging: false, title_length: 20,
    influence_size: 100, view_size: 128, attention_size: 200, learning_rate: 3.0e-3,
  }
  RecentClicks, 3 min: {model: RecentClicks, window_hours: 0.05}
  RecentClicks, 6 min: {model: RecentClicks, window_hours: 0.1}
  RecentClicks, 9 min: {model: RecentClicks, window_hours: 0.15}
  RecentClicks, 15 min: {model: RecentClicks, window_hours: 0.25}
  RecentClicks, 1 h: {model: RecentClicks, window_hours: 1}
  RecentClicks, 24 h: {model: RecentClicks}
  RecentCTR, 9 min: {model: RecentCTR, window_hours: 0.15}
  RecentCTR, 15 min: {model: RecentCTR, window_hours: 0.25}
  RecentCTR, 30 min: {model: RecentCTR, window_hours: 0.5}
  RecentCTR, 1 h: {model: RecentCTR, window_hours: 1}
models: [Newest, SeenAuthor, NRMS, NAML, LSTUR, SentenceCosine, FM, DeepFM, WideDeep, DCN]
