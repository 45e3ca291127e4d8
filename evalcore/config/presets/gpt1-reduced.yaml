# The GPT-1 ablations cut down for a laptop: DistilGPT-2, two tasks, two seeds and part of the rows.
name: gpt1-reduced
protocol: gpt1
reduced: true
tasks: [sst2, cola]
seeds: [1, 2]
training: {epochs: 1, batch_size: 16, max_train_rows: 1000, max_eval_rows: 400}
recipes:
  - name: full
    model: distilbert/distilgpt2
  - name: no auxiliary loss
    model: distilbert/distilgpt2
    aux_lm: {weight: 0}
  - name: no pre-training
    model: distilbert/distilgpt2
    from_scratch: true
  - name: first 3 layers
    model: distilbert/distilgpt2
    transfer_layers: 3
  # For an LSTM with pre-training, make one on the Pre-train page and name it as the model.
  - name: LSTM, no pre-training
    model: distilbert/distilgpt2
    lstm: true
  - name: zero-shot
    model: distilbert/distilgpt2
    zero_shot: true
