# The I-STAR study cut down for a laptop: a tiny model, three tasks, three seeds and part of the rows.
name: istar-reduced
protocol: istar
reduced: true
tasks: [sst2, mrpc, stsb]
seeds: [1, 2, 3]
training: {learning_rate: 2e-4, epochs: 2, max_train_rows: 2000, holdout: 0.1}
recipes:
  - name: plain
    model: google/bert_uncased_L-2_H-128_A-2
  - name: CosReg
    model: google/bert_uncased_L-2_H-128_A-2
    cosreg: {weight: 1}
  - name: I-STAR
    model: google/bert_uncased_L-2_H-128_A-2
    istar: {weight: [-3, -1, 1, 3], reference_points: 50000}
