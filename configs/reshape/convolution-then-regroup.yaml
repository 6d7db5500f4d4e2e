# Only the convolution is annotated, with a cut of its batch. That cut carries through a softmax over
# the channels, a broadcast product, and a reshape that mixes channels with rows and columns.

model:
  inputs:
    images: {shape: [32, 3, 224, 224], dtype: f32}
  params:
    filters: {shape: [8, 3, 5, 5], init: kaiming}
    offsets: {shape: [8], init: zeros}
    gate: {shape: [32, 1, 220, 220], init: {normal: 1}}
  nodes:
    - {name: filter, op: Conv, in: [images, filters, offsets], out: [responses]}
    - {name: compete, op: Softmax, in: [responses], out: [shares], attrs: {axis: 1}}
    - {name: rectify, op: Relu, in: [shares], out: [kept]}
    - {name: apply, op: Mul, in: [kept, gate], out: [gated]}
    - {name: regroup, op: Reshape, in: [gated], out: [y], attrs: {shape: [32, 4, 110, 880]}}
  outputs: [y]

parallel:
  mode: auto_parallel
  ranks: 8
  shard:
    filter: [[8, 1, 1, 1], [1, 1, 1, 1], [1]]
