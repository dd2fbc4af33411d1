sheet: null
encoding: null
decimal: null
dates: null
header: null
title: Synthetic buildings
data: data/table.parquet
target: cost
drop: []
keep: []
categories: []
group: null
order_by: null
preparation: []
preparations: {}
models:
- name: loglinear
  estimator: null
  label: loglinear
  space:
    log_target: [false, true]
    log_inputs: [false, true]
    alpha: {low: 0.001, high: 1000.0, log: true, integer: false}
  starts:
  - {log_target: true, log_inputs: true, alpha: 1.0}
  searchers: []
  evaluations: null
  preparations: []
automatic: false
objective: null
space: {}
mode: min
searchers:
- {name: ga, label: ga}
evaluations: 12
time: null
stop_at: null
published: false
in_flight: null
deterministic: false
trial_timeout: null
seed: 0
metric: mape
folds: 3
outer_folds: 2
test: null
test_rows: random
repeats: 1
compare: false
cpus: 1
gpus: 0.0
format: 2
