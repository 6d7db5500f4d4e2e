# A weight is reshaped to other row lengths, and the product wants its new columns cut.
# No cut of the weight's own two dimensions gives those columns.

model:
  inputs:
    x: {shape: [128, 96], dtype: f32}
  params:
    scale: {shape: [96, 128], init: {normal: 1}}
  nodes:
    - {name: regroup, op: Reshape, in: [scale], out: [rows], attrs: {shape: [1, 128, 96]}}
    - {name: apply, op: Mul, in: [x, rows], out: [y]}
  outputs: [y]

parallel:
  mode: semi_auto_parallel
  ranks: 8
  shard:
    apply: [[1, 8], [1, 1, 8]]
