# Has every kind of state that a checkpoint must bring back. run/ holds its first four steps, made on four ranks with
# the first version of the checkpoint format, and unbroken/ the log of a whole run. Neither may ever be made anew.
model:
  inputs: {x: {shape: [batch, 3], dtype: f32}}
  params:
    first: {shape: [3, 10], init: xavier}
    scale: {shape: [10], init: ones}
    shift: {shape: [10], init: zeros}
    mean: {shape: [10], init: zeros}
    variance: {shape: [10], init: ones}
    second: {shape: [10, 2], init: xavier}
  nodes:
    - {name: widen, op: MatMul, in: [x, first], out: [wide]}
    - {name: norm, op: BatchNormalization, in: [wide, scale, shift, mean, variance], out: [normal], attrs: {training_mode: 1}}
    - {name: bend, op: Tanh, in: [normal], out: [bent]}
    - {name: drop, op: Dropout, in: [bent], out: [kept], attrs: {ratio: 0.25, training_mode: true}}
    - {name: narrow, op: MatMul, in: [kept, second], out: [y]}
  outputs: [y]
loss: {kind: cross_entropy, target: label}
data:
  train: &all {x: {path: data.csv, columns: [a, b, c]}, label: {path: data.csv, columns: label}}
  eval: *all
optimizer: {kind: adamw, lr: 0.01, weight_decay: 0.1}
train: {batch: 7, steps: 12, seed: 5, output: run}
