sheet: null
encoding: null
decimal: null
dates: null
header: null
title: synthetic
data: data/table.parquet
target: size
drop: []
keep: []
categories: []
group: null
order_by: null
weight: null
id: null
task: classification
preparation: []
preparations: {}
models:
- name: xgboost
  estimator: null
  label: xgboost
  space:
    log_inputs: false
    learning_rate: {low: 0.01, high: 0.3, log: true, integer: false}
    n_estimators: 8
    max_depth: 3
    subsample: {low: 0.5, high: 1.0, log: false, integer: false}
    colsample_bytree: {low: 0.2, high: 1.0, log: false, integer: false}
    reg_alpha: 0.0
    reg_lambda: {low: 0.1, high: 50.0, log: true, integer: false}
    min_child_weight: {low: 0.05, high: 20.0, log: true, integer: false}
    gamma: 0.0
    max_bin: null
  conditions: {}
  starts:
  - {learning_rate: 0.3, subsample: 1.0, colsample_bytree: 1.0, reg_lambda: 1.0, min_child_weight: 1.0}
  - {learning_rate: 0.08, subsample: 0.7, colsample_bytree: 0.4, reg_lambda: 3.0,
    min_child_weight: 0.5}
  - {learning_rate: 0.06, subsample: 0.8, colsample_bytree: 0.8, reg_lambda: 1.0,
    min_child_weight: 0.2}
  - {learning_rate: 0.12, subsample: 0.6, colsample_bytree: 0.3, reg_lambda: 5.0,
    min_child_weight: 0.2}
  searchers: []
  evaluations: null
  preparations: []
- name: lssvm
  estimator: null
  label: lssvm
  space:
    log_inputs: [false, true]
    C: {low: 0.01, high: 10000.0, log: true, integer: false}
    sigma: {low: 0.2, high: 60.0, log: true, integer: false}
    linear: 0.0
  conditions: {}
  starts:
  - {log_inputs: false, C: 1.0, sigma: 1.4142135623730951}
  - {log_inputs: true, C: 10.0, sigma: 4.0}
  - {log_inputs: false, C: 10.0, sigma: 4.0}
  searchers: []
  evaluations: null
  preparations: []
- name: logistic
  estimator: null
  label: logistic
  space:
    log_inputs: [false, true]
    alpha: {low: 0.001, high: 1000.0, log: true, integer: false}
  conditions: {}
  starts:
  - {log_inputs: false, alpha: 1.0}
  - {log_inputs: true, alpha: 1.0}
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
evaluations: 6
time: null
stop_at: null
published: false
in_flight: null
deterministic: null
trial_timeout: null
seed: 0
metric: log_loss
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
