# Two blocks on four ranks, so each is held twice, become four columns under a new leading dimension.

model:
  inputs:
    x: {shape: [4, 3], dtype: f32}
  nodes:
    - {name: before, op: Relu, in: [x], out: [kept]}
    - {name: regroup, op: Reshape, in: [kept], out: [regrouped], attrs: {shape: [1, 3, 4]}}
    - {name: after, op: Relu, in: [regrouped], out: [y]}
  outputs: [y]

parallel:
  mode: semi_auto_parallel
  ranks: 4
  shard:
    before: [[2, 1]]
    after: [[1, 1, 4]]
