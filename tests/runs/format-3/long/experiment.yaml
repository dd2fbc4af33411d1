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
weight: null
id: null
task: regression
preparation: []
preparations: {}
models:
- name: xgboost
  estimator: null
  label: xgboost
  space:
    log_target: [false, true]
    log_inputs: false
    learning_rate: null
    n_estimators: 20
    max_depth: 16
    subsample: {low: 0.6, high: 1.0, log: false, integer: false}
    colsample_bytree: {low: 0.4, high: 1.0, log: false, integer: false}
    reg_alpha: 0.0
    reg_lambda: {low: 0.1, high: 100.0, log: true, integer: false}
    min_child_weight: {low: 0.1, high: 20, log: true, integer: false}
    gamma: 0.0
    max_bin: {low: 128, high: 256, log: true, step: 1, integer: true}
    max_leaves: {low: 4, high: 72, log: true, step: 1, integer: true}
    category_encoding: [target, ordinal]
  conditions: {}
  starts:
  - {log_target: true, subsample: 1.0, colsample_bytree: 0.9, reg_lambda: 3.0, min_child_weight: 1.0,
    max_bin: 256, max_leaves: 18, category_encoding: target}
  - {log_target: false, subsample: 1.0, colsample_bytree: 0.9, reg_lambda: 3.0, min_child_weight: 1.0,
    max_bin: 256, max_leaves: 18, category_encoding: target}
  - {log_target: true, subsample: 1.0, colsample_bytree: 0.7, reg_lambda: 20.0, min_child_weight: 10.0,
    max_bin: 256, max_leaves: 4, category_encoding: target}
  searchers: []
  evaluations: null
  preparations: []
automatic: false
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
evaluations: 10
time: null
stop_at: null
published: false
in_flight: null
deterministic: null
trial_timeout: null
seed: 0
metric: mape
folds: 5
outer_folds: 5
test: 1020.0
test_rows: random
repeats: 1
compare: false
sample_rows: [1300]
validation_rows: 8000
shared_search: true
cpus: 1
gpus: 0.0
format: 3
