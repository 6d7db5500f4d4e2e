# One weight reaches a product twice, once through a reshape that only adds a dimension of 1.
# The cut of its columns passes through, so nothing moves. The unused input gets a gradient of zeros.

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
    square: [[1, 1, 8], [1, 8]]
