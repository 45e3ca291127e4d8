# The fine-tuning settings in the repository of Meng et al. 2022. Their model type is not in transformers, so add
# your own. Needs a GPU. As theirs, each run reports its best epoch on validation, which flatters it and is marked.
# They train MNLI for 3 or 2 epochs, and give SQuAD 2.0 with a tuned no-answer threshold: see Every metric.
name: amos-paper
protocol: amos
training:
  adam_beta1: 0.9
  adam_beta2: 0.98
  adam_epsilon: 1e-6
  weight_decay: 0.01
  clip: 0
  max_length: 512
  batch_size: 32
  warmup: 0.0625
  pick_epoch: best
per_task:
  mnli: {learning_rate: 1e-5, epochs: 3}
  qqp: {learning_rate: 2e-5, epochs: 5}
  qnli: {learning_rate: 2e-5, epochs: 3}
  sst2: {learning_rate: 1e-5, epochs: 5}
  cola: {learning_rate: 2e-5, epochs: 10, warmup: 0.1}
  rte: {learning_rate: 4e-5, epochs: 5, warmup: 0.1}
  mrpc: {learning_rate: 4e-5, epochs: 10}
  stsb: {learning_rate: 4e-5, epochs: 10, batch_size: 16}
  squad_v2: {learning_rate: 2e-5, epochs: 3, batch_size: 16}
recipes:
  - name: BERT
    model: google-bert/bert-base-uncased
