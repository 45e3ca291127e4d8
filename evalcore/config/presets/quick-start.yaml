# Does fine-tuning the whole encoder beat training only its head? Real training, on the built-in sample.
name: quick-start
protocol: istar
tasks: [sample_reviews, sample_entailment, sample_similarity]
seeds: [1, 2, 3]
training: {epochs: 4, batch_size: 16, warmup: 0.1}
recipes:
  - name: head only
    model: google/bert_uncased_L-2_H-128_A-2
    learning_rate: 3e-3
    freeze_encoder: true
  - name: full fine-tuning
    model: google/bert_uncased_L-2_H-128_A-2
    learning_rate: 3e-4
