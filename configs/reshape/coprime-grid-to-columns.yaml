# As coprime-rows-to-columns.yaml, from three dimensions, of which the first two are cut.

model:
  inputs:
    x: {shape: [2, 2, 3], dtype: f32}
  nodes:
    - {name: before, op: Relu, in: [x], out: [kept]}
    - {name: regroup, op: Reshape, in: [kept], out: [regrouped], attrs: {shape: [3, 4]}}
    - {name: after, op: Relu, in: [regrouped], out: [y]}
  outputs: [y]

parallel:
  mode: semi_auto_parallel
  ranks: 4
  shard:
    before: [[2, 2, 1]]
    after: [[1, 4]]
