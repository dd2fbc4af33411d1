sheet: null
encoding: null
decimal: null
dates: null
header: null
title: synthetic
data: data/table.parquet
target: cost
drop: []
keep: []
categories: []
group: null
order_by: null
weight: importance
id: null
task: regression
preparation: []
preparations: {}
models:
- name: lssvm
  estimator: null
  label: lssvm
  space:
    log_target: [false, true]
    log_inputs: [false, true]
    C: {low: 0.1, high: 1000000.0, log: true, integer: false}
    sigma: {low: 0.2, high: 60.0, log: true, integer: false}
    linear: 0.0
  conditions: {}
  starts:
  - {log_target: false, log_inputs: false, C: 1.0, sigma: 1.4142135623730951}
  - {log_target: true, log_inputs: true, C: 100.0, sigma: 4.0}
  - {log_target: false, log_inputs: false, C: 100.0, sigma: 4.0}
  searchers: []
  evaluations: null
  preparations: []
- name: loglinear
  estimator: null
  label: loglinear
  space:
    log_target: [false, true]
    log_inputs: [false, true]
    alpha: {low: 0.001, high: 1000.0, log: true, integer: false}
  conditions: {}
  starts:
  - {log_target: true, log_inputs: true, alpha: 1.0}
  searchers: []
  evaluations: null
  preparations: []
automatic: true
objective: null
space: {}
mode: min
conditions: {}
constraints: {}
max_steps: null
pruner: null
points_to_evaluate: []
evaluated_rewards: []
warm_start: null
searchers:
- {name: issa, label: issa}
evaluations: 12
time: null
stop_at: null
published: false
in_flight: null
deterministic: null
trial_timeout: null
seed: 0
metric: mape
folds: 5
outer_folds: 2
test: null
test_rows: random
repeats: 1
compare: false
sample_rows: null
validation_rows: null
shared_search: null
cpus: 1
gpus: 0.0
format: 3
