# The settings of transformers' text-classification example, whose figures are published. See docs/explanation/reproductions.md.
name: published-figures-bert
protocol: amos
tasks: [rte]
seeds: [1, 2]
training: {learning_rate: 2.0e-5, batch_size: 32, epochs: 3, max_length: 128, warmup: 0, weight_decay: 0}
recipes:
  - name: BERT
    model: google-bert/bert-base-cased
