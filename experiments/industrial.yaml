# Industrial building costs: two ways to reduce the features, each with six models, 11 times over.
#   raysearch run paper:industrial
#   raysearch run paper:industrial --data halls.xlsx --target cost --column floor_area=area_m2
data: example:industrial  # synthetic: 40 generated buildings
target: cost

preparation:
  - {step: per_unit, by: floor_area}
  - step: ordinal
    columns:  # from cheapest to dearest
      foundation: [strip, pad, raft, piles]
      structure: [masonry, concrete frame, steel frame]
      roof: [sheet, insulated panel, concrete slab]
      facade: [render, metal panel, curtain wall]
      finish: [shell, basic, fine]
  - outliers
  - scale
preparations:
  pca: [{step: pca, variance: 0.85}]
  grey: [{step: grey, rho: 0.5, top: 9}]  # the paper reaches nine with experts' `keep` and `drop`

test: 0.18  # the paper tests on 7 of 39
repeats: 11  # the median is the paper's sixth-ranked run
metric: mse
folds: 5
published: true
evaluations: 240  # the paper's 120 members for 200 iterations would be 24120

models:
  - name: bpnet
    label: bp
    searchers: grid
    space:
      <<: &net {hidden: 6, epochs: 100, goal: 0.01, decay: 0.0, tolerance: 0.0, log_target: false}
      hidden: {low: 4, high: 13}  # the paper tries sizes too, and settles on 6
  - name: bpnet
    label: ga-bp-50
    preparations: pca
    space:
      <<: *net
      init: ga
      init_iterations: 50
      init_constants: &ga {population: 20, crossover: 0.8, mutation: 0.1}
  - name: bpnet
    label: ga-bp-80
    preparations: grey
    space: {<<: *net, init: ga, init_iterations: 80, init_constants: *ga}
  - name: bpnet
    label: pso-bp
    space: {<<: *net, init: pso, init_iterations: 80, init_constants: {population: 30, c1: 2, c2: 2}}
  - name: svr
    searchers:
      - {name: grid, points: 17, refine: 21}  # powers of 2, then half powers around the best
      - {<<: *ga, name: ga, population: 120, horizon: 200}
      - {name: pso, population: 120, horizon: 200}
    space:
      # The paper searches gamma over this range too, but a linear kernel ignores it.
      C: {low: 0.00390625, high: 256.0, log: true}
      kernel: linear
      epsilon: 0.1
      log_target: false
