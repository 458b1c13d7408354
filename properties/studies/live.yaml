title: Live signals
description: XLingNRMS with the sites' earlier traffic, beside rules that count the same traffic.
shots: [0, 4]
settings:
  live_signals: true
variants:
  XLingNRMS: {}
  No source: {source_weight: 0, alignment_weight: 0}
  RecentClicks: {model: RecentClicks}
  RecentClicks, 4 h: {model: RecentClicks, window_hours: 4}
  RecentClicks, 1 h: {model: RecentClicks, window_hours: 1}
  RecentCTR: {model: RecentCTR}
  RecentCTR, 4 h: {model: RecentCTR, window_hours: 4}
  Newest: {model: Newest}
