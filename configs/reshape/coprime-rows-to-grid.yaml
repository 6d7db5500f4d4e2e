# As coprime-rows-to-columns.yaml, into three dimensions, of which the last two are cut.

model:
  inputs:
    x: {shape: [4, 3], dtype: f32}
  nodes:
    - {name: before, op: Relu, in: [x], out: [kept]}
    - {name: regroup, op: Reshape, in: [kept], out: [regrouped], attrs: {shape: [3, 2, 2]}}
    - {name: after, op: Relu, in: [regrouped], out: [y]}
  outputs: [y]

parallel:
  mode: semi_auto_parallel
  ranks: 4
  shard:
    before: [[4, 1]]
    after: [[1, 2, 2]]
