# Burgers' equation, u_t + u u_x = (0.01 / pi) u_xx for x in [-1, 1] and t in [0, 1], learnt from the equation
# itself. u starts as -sin(pi x), and is 0 at both ends.
#
#     build/weft train configs/burgers/job.yaml --ranks 2
#
# interior.csv has Halton points, drawn towards the shock at x = 0. boundary.csv has the known values. The two have
# their own sample counts and batches. One network, with shared weights, is applied to both.

model:
  inputs:
    interior: {shape: [batch, 2], dtype: f32}
    boundary: {shape: [edge, 2], dtype: f32}
    known: {shape: [edge, 1], dtype: f32}
  params:
    w1: {shape: [2, 32], init: {normal: 1}}
    b1: {shape: [32], init: zeros}
    w2: {shape: [32, 32], init: xavier}
    b2: {shape: [32], init: zeros}
    w3: {shape: [32, 32], init: xavier}
    b3: {shape: [32], init: zeros}
    w4: {shape: [32, 1], init: xavier}
    b4: {shape: [1], init: zeros}
  nodes:
    - {op: Gemm, in: [interior, w1, b1], out: [i1]}
    - {op: Tanh, in: [i1], out: [i1.tanh]}
    - {op: Gemm, in: [i1.tanh, w2, b2], out: [i2]}
    - {op: Tanh, in: [i2], out: [i2.tanh]}
    - {op: Gemm, in: [i2.tanh, w3, b3], out: [i3]}
    - {op: Tanh, in: [i3], out: [i3.tanh]}
    - {op: Gemm, in: [i3.tanh, w4, b4], out: [u]}

    - {op: Grad, in: [u, interior], out: [slopes]}
    - {op: Split, in: [slopes], out: [u_x, u_t], attrs: {axis: 1, num_outputs: 2}}
    - {op: Grad, in: [u_x, interior], out: [curvatures]}
    - {op: Slice, in: [curvatures], out: [u_xx], attrs: {starts: [0], ends: [1], axes: [1]}}
    - {op: Mul, in: [u, u_x], out: [convection]}
    - {op: Mul, in: [u_xx], out: [diffusion], attrs: {B: -0.0031830989}}
    - {op: Sum, in: [u_t, convection, diffusion], out: [residual]}
    - {op: Mul, in: [residual, residual], out: [residual.squared]}
    - {op: ReduceMean, in: [residual.squared], out: [equation_loss]}

    - {op: Gemm, in: [boundary, w1, b1], out: [e1]}
    - {op: Tanh, in: [e1], out: [e1.tanh]}
    - {op: Gemm, in: [e1.tanh, w2, b2], out: [e2]}
    - {op: Tanh, in: [e2], out: [e2.tanh]}
    - {op: Gemm, in: [e2.tanh, w3, b3], out: [e3]}
    - {op: Tanh, in: [e3], out: [e3.tanh]}
    - {op: Gemm, in: [e3.tanh, w4, b4], out: [guess]}
    - {op: Sub, in: [guess, known], out: [miss]}
    - {op: Mul, in: [miss, miss], out: [miss.squared]}
    - {op: ReduceMean, in: [miss.squared], out: [boundary_loss]}

    - {op: Add, in: [equation_loss, boundary_loss], out: [total]}
  outputs: [total, u]

dims: {edge: 75}
loss: {kind: output, output: total}
data:
  train:
    interior: {path: interior.csv, columns: [x, t]}
    boundary: {path: boundary.csv, columns: [x, t]}
    known: {path: boundary.csv, columns: [u]}
optimizer: {kind: adam, lr: 0.005, schedule: cosine}
train: {batch: 500, steps: 20000}
