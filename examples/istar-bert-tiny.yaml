# The worked study of docs/explanation/reproductions.md: what I-STAR and CosReg do to BERT-tiny, on the whole of MRPC and STS-B.
name: istar-bert-tiny
protocol: istar
tasks: [mrpc, stsb]
seeds: [1, 2, 3]
training: {learning_rate: 2e-4, epochs: 2, warmup: 0.1}
recipes:
  - name: plain
    model: google/bert_uncased_L-2_H-128_A-2
  - name: I-STAR
    model: google/bert_uncased_L-2_H-128_A-2
    istar: {weight: [-3, -1, 1, 3]}
  - name: CosReg
    model: google/bert_uncased_L-2_H-128_A-2
    cosreg: {weight: [-1, 1]}
