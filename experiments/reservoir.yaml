# Reservoir reinforcement costs by an LS-SVM, tuned with a bee colony, beside a grid, GA, PSO
# and a BP net. `raysearch control` then gives a project its interval and status.
#   raysearch run paper:reservoir
#   raysearch run paper:reservoir --data dams.xlsx --target cost
data: example:nuclear  # real, and of about the paper's size: 32 reactors
target: cost
drop: [t2]  # known only once a plant is built

preparation:
  - {step: scale, method: minmax, low: -1, high: 1}

test: 0.15  # the paper tests on 4 of 27
metric: mse
folds: loo  # the paper minimises training error, which rewards passing through every point
published: true
evaluations: 640  # enough for all 30 cycles of the colony

models:
  - name: lssvm
    searchers:
      - {name: abc, population: 20, limit: 20, horizon: 30}
      - {name: grid, points: {C: 20, sigma: 32}}
      - ga
      - pso
    space:
      C: {low: 1e3, high: 1e7, log: true}
      sigma: {low: 1.0, high: 1e4, log: true}
      log_target: false
  - name: bpnet
    space: {hidden: 6, epochs: 100, goal: 0.01, decay: 0.0, tolerance: 0.0, log_target: false}
