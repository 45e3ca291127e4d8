# The AMOS table cut down for a laptop: a tiny model, three seeds and part of the rows.
name: amos-reduced
protocol: amos
reduced: true
seeds: [1, 2, 3]
training: {learning_rate: 2e-4, max_train_rows: 3000, max_eval_rows: 1000}
per_task:
  squad_v2: {epochs: 1, max_length: 256, stride: 64}
recipes:
  - name: BERT-tiny
    model: google/bert_uncased_L-2_H-128_A-2
