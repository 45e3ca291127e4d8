# The models and settings in the repository of Rudman and Eickhoff 2023, scored on validation as there. Needs GPUs.
# The grid of λ, the epochs and the batch size have not been checked against the paper.
name: istar-paper
protocol: istar
split: validation
training: {max_length: 256, learning_rate: 1e-5, schedule: constant, clip: 0}
recipes:
  - name: BERT
    model: google-bert/bert-base-cased
  - name: BERT I-STAR
    model: google-bert/bert-base-cased
    istar: {weight: [-5, -3, -1, 1, 3, 5], shrinkage: 0.2, reference_points: 250000}
  - name: DistilBERT
    model: distilbert/distilbert-base-cased
  - name: DistilBERT I-STAR
    model: distilbert/distilbert-base-cased
    istar: {weight: [-5, -3, -1, 1, 3, 5], shrinkage: 0.2, reference_points: 250000}
