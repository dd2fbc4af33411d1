data: example:nuclear
target: cost
folds: 2
outer_folds: 2
evaluations: 100
deterministic: true
models:
  - estimator: slow:SlowRidge
    space:
      alpha: {low: 0.0001, high: 100.0, log: true}
      tol: {low: 0.0001, high: 0.001}
