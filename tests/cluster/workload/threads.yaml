objective: slow:count_threads
space: {x: {low: 0.0, high: 1.0}}
evaluations: 6
