sheet: null
encoding: null
decimal: null
dates: null
header: null
title: train
data: null
target: null
drop: []
keep: []
categories: []
group: null
order_by: null
weight: null
id: null
task: null
preparation: []
preparations: {}
models: []
automatic: false
objective: <train>
space:
  rate: {low: 0.01, high: 1.0, log: true}
  solver: [adam, sgd]
  momentum: {low: 0.0, high: 1.0}
mode: min
conditions:
  momentum:
    solver: [sgd]
constraints:
  latency: {max: 20}
max_steps: 4
pruner: asha
points_to_evaluate: []
evaluated_rewards: []
warm_start: warm_start.json
searchers:
- {name: issa, label: issa}
evaluations: 16
time: null
stop_at: null
published: false
in_flight: null
deterministic: null
trial_timeout: null
seed: 0
metric: loss
folds: 5
outer_folds: 5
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
