# Nine tasks × three models × plain, CosReg and I-STAR: mean ± standard deviation of five seeds. Needs GPUs.
name: istar
protocol: istar
training: {holdout: 0.1}
per_task:
  squad: {epochs: 2, learning_rate: 3e-5}
recipes:
  - name: ALBERT
    model: albert/albert-base-v2
  - name: ALBERT CosReg
    model: albert/albert-base-v2
    cosreg: {weight: 1}
  - name: ALBERT I-STAR
    model: albert/albert-base-v2
    istar: {weight: [-5, -3, -1, 1, 3, 5]}
  - name: BERT
    model: google-bert/bert-base-uncased
  - name: BERT CosReg
    model: google-bert/bert-base-uncased
    cosreg: {weight: 1}
  - name: BERT I-STAR
    model: google-bert/bert-base-uncased
    istar: {weight: [-5, -3, -1, 1, 3, 5]}
  - name: DistilBERT
    model: distilbert/distilbert-base-uncased
  - name: DistilBERT CosReg
    model: distilbert/distilbert-base-uncased
    cosreg: {weight: 1}
  - name: DistilBERT I-STAR
    model: distilbert/distilbert-base-uncased
    istar: {weight: [-5, -3, -1, 1, 3, 5]}
