# Expressway costs by XGBoost, tuned with ISSA, SSA and PSO, beside a forest and an SVR.
#   raysearch run paper:expressway
#   raysearch run paper:expressway --data roads.xlsx --target cost --column length=route_km
data: example:expressway  # synthetic: 66 generated projects
target: cost

preparation:
  - {step: per_unit, by: length, columns: [earthwork, permanent_land, demolished_area]}
  - {step: pearson, threshold: 0.8}
  - {step: importance, top: 8}

test: 0.2
metric: mse
published: true
# The paper's population, iterations, folds and ranges are not available, so these are ours.
folds: 5
evaluations: 65  # a flock of 10, for 5 iterations
searchers:
  - &issa {name: issa, population: 10, horizon: 5}

models:
  - name: xgboost
    searchers:
      - *issa
      - {name: ssa, population: 10, horizon: 5}
      - {name: pso, population: 10}
    space:
      learning_rate: {low: 0.01, high: 0.3, log: true}
      n_estimators: {low: 50, high: 500}
      max_depth: {low: 2, high: 10}
      subsample: {low: 0.5, high: 1.0}
      colsample_bytree: {low: 0.5, high: 1.0}
      reg_alpha: {low: 0.001, high: 10.0, log: true}
      log_target: false
  - {name: forest, space: {log_target: false}}
  - {name: svr, space: {log_target: false}}
