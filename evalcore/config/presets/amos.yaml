# Eight GLUE tasks and SQuAD 2.0: the median of five seeds, and AVG. Add your own model. Needs a GPU.
name: amos
protocol: amos
per_task:
  cola: {epochs: 5}
  rte: {epochs: 5, batch_size: 16}
  mrpc: {epochs: 5}
  stsb: {epochs: 5}
  squad_v2: {epochs: 2, learning_rate: 3e-5}
recipes:
  - name: BERT
    model: google-bert/bert-base-uncased
