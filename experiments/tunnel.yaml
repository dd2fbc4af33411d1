# Hydraulic tunnel costs by nu-SVR, tuned with PSO, beside the untuned model.
#   raysearch run paper:tunnel
#   raysearch run paper:tunnel --data tunnels.xlsx --target cost
data: example:tunnel  # synthetic: 22 generated tunnels, with their factors coded
target: cost

preparation:
  - {step: scale, method: minmax, low: -1, high: 1}

test: 0.18  # the paper tests on the last 4 of 22
test_rows: last
metric: mape
published: true
stop_at: 5  # percent, cross-validated on training rows: test rows never steer the search
evaluations: 15030  # or else 500 iterations

models:
  - {name: svr, label: default, space: {nu: 0.5, C: 1.0, gamma: default, log_target: false}}
  - name: svr
    searchers: {name: pso, population: 30, c1: 1, c2: 1.5, inertia: 1, horizon: 500}
    space:
      nu: 0.5
      # Logarithmic, since nearly all of gamma's range gives a model that only guesses the middle.
      C: {low: 0.01, high: 200.0, log: true}
      gamma: {low: 0.01, high: 500.0, log: true}
      log_target: false
