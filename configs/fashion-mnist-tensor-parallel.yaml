# The CNN of fashion-mnist.yaml, with its weights cut in place of its batch. The losses are the same.
#
#     build/weft train configs/fashion-mnist-tensor-parallel.yaml --ranks 2
#
# On N ranks, add --set parallel.mesh.tp=N.

model:
  inputs:
    image: {shape: [batch, 1, 28, 28], dtype: f32}
  params:
    conv1.weight: {shape: [32, 1, 3, 3], init: kaiming}
    conv1.bias: {shape: [32], init: zeros}
    conv2.weight: {shape: [64, 32, 3, 3], init: kaiming}
    conv2.bias: {shape: [64], init: zeros}
    hidden.weight: {shape: [128, 3136], init: xavier}
    hidden.bias: {shape: [128], init: zeros}
    classes.weight: {shape: [10, 128], init: {normal: 0.01}}
    classes.bias: {shape: [10], init: zeros}
  nodes:
    - {name: conv1, op: Conv, in: [image, conv1.weight, conv1.bias], out: [c1], attrs: {pads: [1, 1, 1, 1]}}
    - {name: pool1, op: MaxPool, in: [c1], out: [p1], attrs: {kernel_shape: [2, 2], strides: [2, 2]}}
    - {name: relu1, op: Relu, in: [p1], out: [r1]}
    - {name: conv2, op: Conv, in: [r1, conv2.weight, conv2.bias], out: [c2], attrs: {pads: [1, 1, 1, 1]}}
    - {name: pool2, op: MaxPool, in: [c2], out: [p2], attrs: {kernel_shape: [2, 2], strides: [2, 2]}}
    - {name: relu2, op: Relu, in: [p2], out: [r2]}
    - {name: flatten, op: Flatten, in: [r2], out: [features]}
    - {name: hidden, op: Gemm, in: [features, hidden.weight, hidden.bias], out: [h], attrs: {transB: 1}}
    - {name: relu3, op: Relu, in: [h], out: [r3]}
    - {name: classes, op: Gemm, in: [r3, classes.weight, classes.bias], out: [logits], attrs: {transB: 1}}
  outputs: [logits]

loss: {kind: cross_entropy, output: logits, target: label}

data:
  train:
    image: {path: /usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz, mean: 73, std: 90}
    label: /usr/share/datasets/fashion-mnist/train-labels-idx1-ubyte.gz
  eval:
    image: {path: /usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz, mean: 73, std: 90}
    label: /usr/share/datasets/fashion-mnist/t10k-labels-idx1-ubyte.gz

optimizer:
  kind: adamw
  lr: 2.0e-3
  schedule: {kind: cosine, warmup: 100}

train: {batch: 100, epochs: 3, eval_every: 600, output: ../runs/fashion-mnist-tensor-parallel}

parallel:
  mode: semi_auto_parallel
  ranks: 2
  mesh: {tp: 2}
  layouts:
    conv2.weight: [tp, null, null, null] # A rank makes some of the channels,
    hidden.weight: [null, tp]            # and multiplies just those features. The products are then summed.
