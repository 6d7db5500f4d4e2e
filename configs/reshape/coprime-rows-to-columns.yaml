# Rows of 3 become rows of 4, so the two shapes have no common factoring.
# Each rank starts with a row and ends with a column, and receives only the elements that it lacks.

model:
  inputs:
    x: {shape: [4, 3], dtype: f32}
  nodes:
    - {name: before, op: Relu, in: [x], out: [kept]}
    - {name: regroup, op: Reshape, in: [kept], out: [regrouped], attrs: {shape: [3, 4]}}
    - {name: after, op: Relu, in: [regrouped], out: [y]}
  outputs: [y]

parallel:
  mode: semi_auto_parallel
  ranks: 4
  shard:
    before: [[4, 1]]
    after: [[1, 4]]
