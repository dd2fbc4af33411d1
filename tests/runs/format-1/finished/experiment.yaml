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
- name: svr
  estimator: null
  label: svr
  space:
    log_target: [false, true]
    log_inputs: [false, true]
    C: {low: 0.1, high: 1000.0, log: true, integer: false}
    gamma: {low: 0.00067, high: 3.3333, log: true, integer: false}
    epsilon: {low: 0.005, high: 0.5, log: true, integer: false}
    nu: null
    kernel: rbf
  starts:
  - {log_target: false, log_inputs: false, C: 1.0, gamma: 0.3333333333333333, epsilon: 0.1}
  - {log_target: true, log_inputs: true, C: 10.0, gamma: 0.06666666666666667, epsilon: 0.05}
  - {log_target: false, log_inputs: false, C: 10.0, gamma: 0.06666666666666667, epsilon: 0.05}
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
  starts:
  - {log_target: true, log_inputs: true, alpha: 1.0}
  searchers: []
  evaluations: null
  preparations: []
- name: xgboost
  estimator: null
  label: xgboost
  space:
    log_target: [false, true]
    log_inputs: false
    learning_rate: {low: 0.01, high: 0.3, log: true, integer: false}
    n_estimators: 30
    max_depth: 2
    subsample: {low: 0.5, high: 1.0, log: false, integer: false}
    colsample_bytree: {low: 0.5, high: 1.0, log: false, integer: false}
    reg_alpha: {low: 0.001, high: 10.0, log: true, integer: false}
    reg_lambda: 1.0
    min_child_weight: 1.0
    gamma: 0.0
    max_bin: null
  starts:
  - {log_target: false, learning_rate: 0.3, subsample: 1.0, colsample_bytree: 1.0,
    reg_alpha: 0.0}
  - {log_target: true, learning_rate: 0.08, subsample: 0.7, colsample_bytree: 0.8,
    reg_alpha: 0.01}
  searchers: []
  evaluations: null
  preparations: []
automatic: true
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
