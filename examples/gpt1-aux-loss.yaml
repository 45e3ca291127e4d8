# DistilGPT-2 on part of SST-2, with and without the auxiliary language-model loss, and with no fine-tuning at all.
name: gpt1-aux-loss
protocol: gpt1
tasks: [sst2]
seeds: [1, 2, 3]
training: {epochs: 1, max_train_rows: 2000, precision: bf16}
recipes:
  - name: DistilGPT-2
    model: distilbert/distilgpt2
    aux_lm: {weight: [0, 0.5]}
  - name: zero-shot
    model: distilbert/distilgpt2
    zero_shot: true
