# A two-layer GPT that learns to predict the next byte of any text file. It needs no Python and no tokenizer.
#
#     build/weft train configs/byte-gpt.yaml --ranks 2
#
# It trains on one licence that every Debian system has, and is scored on another. For a text of your own, add
# --set data.train.bytes.path=FILE --set data.train.next.path=FILE, with an absolute path.

model:
  inputs:
    bytes: {shape: [batch, 64], dtype: i64}
  params:
    embedding: {shape: [256, 96], init: &small {normal: 0.02}}
    positions: {shape: [64, 96], init: *small}
    layer1.norm1.weight: {shape: [96], init: ones}
    layer1.norm1.bias: {shape: [96], init: zeros}
    layer1.query.weight: {shape: [96, 96], init: *small}
    layer1.key.weight: {shape: [96, 96], init: *small}
    layer1.value.weight: {shape: [96, 96], init: *small}
    layer1.merge.weight: {shape: [96, 96], init: *small}
    layer1.norm2.weight: {shape: [96], init: ones}
    layer1.norm2.bias: {shape: [96], init: zeros}
    layer1.up.weight: {shape: [96, 384], init: *small}
    layer1.down.weight: {shape: [384, 96], init: *small}
    layer2.norm1.weight: {shape: [96], init: ones}
    layer2.norm1.bias: {shape: [96], init: zeros}
    layer2.query.weight: {shape: [96, 96], init: *small}
    layer2.key.weight: {shape: [96, 96], init: *small}
    layer2.value.weight: {shape: [96, 96], init: *small}
    layer2.merge.weight: {shape: [96, 96], init: *small}
    layer2.norm2.weight: {shape: [96], init: ones}
    layer2.norm2.bias: {shape: [96], init: zeros}
    layer2.up.weight: {shape: [96, 384], init: *small}
    layer2.down.weight: {shape: [384, 96], init: *small}
    norm.weight: {shape: [96], init: ones}
    norm.bias: {shape: [96], init: zeros}
  nodes:
    - {name: embed, op: Gather, in: [embedding, bytes], out: [embedded]}
    - {name: place, op: Add, in: [embedded, positions], out: [x0]}

    - {name: layer1.norm1, op: LayerNormalization, in: [x0, layer1.norm1.weight, layer1.norm1.bias], out: [a1]}
    - {name: layer1.query, op: MatMul, in: [a1, layer1.query.weight], out: [q1]}
    - {name: layer1.key, op: MatMul, in: [a1, layer1.key.weight], out: [k1]}
    - {name: layer1.value, op: MatMul, in: [a1, layer1.value.weight], out: [v1]}
    - {name: layer1.attend, op: Attention, in: [q1, k1, v1], out: [heads1],
       attrs: {is_causal: 1, q_num_heads: 4, kv_num_heads: 4}}
    - {name: layer1.merge, op: MatMul, in: [heads1, layer1.merge.weight], out: [merged1]}
    - {name: layer1.skip1, op: Add, in: [x0, merged1], out: [y1]}
    - {name: layer1.norm2, op: LayerNormalization, in: [y1, layer1.norm2.weight, layer1.norm2.bias], out: [b1]}
    - {name: layer1.up, op: MatMul, in: [b1, layer1.up.weight], out: [wide1]}
    - {name: layer1.gelu, op: Gelu, in: [wide1], out: [bent1], attrs: {approximate: tanh}}
    - {name: layer1.down, op: MatMul, in: [bent1, layer1.down.weight], out: [narrow1]}
    - {name: layer1.skip2, op: Add, in: [y1, narrow1], out: [x1]}

    - {name: layer2.norm1, op: LayerNormalization, in: [x1, layer2.norm1.weight, layer2.norm1.bias], out: [a2]}
    - {name: layer2.query, op: MatMul, in: [a2, layer2.query.weight], out: [q2]}
    - {name: layer2.key, op: MatMul, in: [a2, layer2.key.weight], out: [k2]}
    - {name: layer2.value, op: MatMul, in: [a2, layer2.value.weight], out: [v2]}
    - {name: layer2.attend, op: Attention, in: [q2, k2, v2], out: [heads2],
       attrs: {is_causal: 1, q_num_heads: 4, kv_num_heads: 4}}
    - {name: layer2.merge, op: MatMul, in: [heads2, layer2.merge.weight], out: [merged2]}
    - {name: layer2.skip1, op: Add, in: [x1, merged2], out: [y2]}
    - {name: layer2.norm2, op: LayerNormalization, in: [y2, layer2.norm2.weight, layer2.norm2.bias], out: [b2]}
    - {name: layer2.up, op: MatMul, in: [b2, layer2.up.weight], out: [wide2]}
    - {name: layer2.gelu, op: Gelu, in: [wide2], out: [bent2], attrs: {approximate: tanh}}
    - {name: layer2.down, op: MatMul, in: [bent2, layer2.down.weight], out: [narrow2]}
    - {name: layer2.skip2, op: Add, in: [y2, narrow2], out: [x2]}

    - {name: norm, op: LayerNormalization, in: [x2, norm.weight, norm.bias], out: [final]}
    - {name: tie, op: Transpose, in: [embedding], out: [unembedding]}
    - {name: head, op: MatMul, in: [final, unembedding], out: [logits]}
  outputs: [logits]

loss: {kind: cross_entropy, output: logits, target: next}

data:
  train:
    bytes: {path: /usr/share/common-licenses/GPL-3, type: u8, stride: 1}
    next: {path: /usr/share/common-licenses/GPL-3, type: u8, stride: 1, shift: 1}
  eval:
    bytes: {path: /usr/share/common-licenses/Apache-2.0, type: u8}
    next: {path: /usr/share/common-licenses/Apache-2.0, type: u8, shift: 1}

optimizer:
  kind: adamw
  lr: 4.0e-3
  weight_decay: 0.1
  clip_norm: 1.0
  schedule: {kind: cosine, warmup: 50, final_ratio: 0.1}
  groups:
    - {params: "*norm*", weight_decay: 0}

train: {batch: 16, steps: 800, eval_every: 200, output: ../runs/byte-gpt}
