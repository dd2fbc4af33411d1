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
preparation:
- {step: outliers, column: null, whisker: 3.0}
- top: null
  keep: []
  drop: []
  step: pearson
  threshold: 0.95
preparations: {}
models:
- name: lssvm
  estimator: null
  label: lssvm
  space:
    log_target: [false, true]
    log_inputs: [false, true]
    C: {low: 0.1, high: 1000000.0, log: true, integer: false}
    sigma: {low: 0.173, high: 52.0, log: true, integer: false}
    linear: 0.0
  starts:
  - {log_target: false, log_inputs: false, C: 1.0, sigma: 1.224744871391589}
  - {log_target: true, log_inputs: true, C: 100.0, sigma: 3.46}
  - {log_target: false, log_inputs: false, C: 100.0, sigma: 3.46}
  searchers: []
  evaluations: null
  preparations: []
automatic: false
objective: null
space: {}
mode: min
searchers:
- {name: issa, label: issa}
- {name: ga, label: ga}
evaluations: 12
time: null
stop_at: null
published: false
in_flight: null
seed: 0
metric: mape
folds: 5
outer_folds: 2
test: null
test_rows: random
repeats: 1
compare: false
cpus: 1
gpus: 0.0
format: 1
