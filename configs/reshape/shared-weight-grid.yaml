# As shared-weight-columns.yaml, with rows and columns both cut, into a grid of 4 by 2 blocks.

model:
  inputs:
    x: {shape: [128, 96], dtype: f32}
  params:
    weight: {shape: [128, 96], init: {normal: 1}}
  nodes:
    - {name: lift, op: Reshape, in: [weight], out: [lifted], attrs: {shape: [1, 128, 96]}}
    - {name: square, op: Mul, in: [lifted, weight], out: [y]}
  outputs: [y]

parallel:
  mode: semi_auto_parallel
  ranks: 8
  shard:
    square: [[1, 4, 2], [4, 2]]
