# Building costs by ten boosted LS-SVMs on features screened with PLS-VIP, beside a single LS-SVM.
#   raysearch run paper:adaboost-vip
#   raysearch run paper:adaboost-vip --data buildings.xlsx --target cost
data: example:buildings  # synthetic: 21 generated buildings, with their categories coded
target: cost

preparation:
  - {step: scale, method: minmax, low: 0, high: 1}
  - {step: vip, components: 2, cut: cv}  # the paper's cut, for its own table, is 0.47

test: 0.52  # the paper tests on 11 of 21
metric: mae
published: true

models:
  # Each learner tunes its own C and sigma. The paper gives no threshold.
  - {name: adaboost, space: {rounds: 10, threshold: 0.05, log_target: false}}
  - {name: lssvm, searchers: {name: grid, points: 17}, space: {log_target: false}}
