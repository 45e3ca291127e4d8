# The GPT-1 paper's ablations side by side, on GPT-2, which has the same size. Needs GPUs.
# Story Cloze needs its authors' files in the data folder; without them, take it out of the tasks.
name: gpt1
protocol: gpt1
recipes:
  - name: full
    model: openai-community/gpt2
  - name: no auxiliary loss
    model: openai-community/gpt2
    aux_lm: {weight: 0}
  - name: no pre-training
    model: openai-community/gpt2
    from_scratch: true
  - name: first layers
    model: openai-community/gpt2
    transfer_layers: [0, 4, 8]
  # For an LSTM with pre-training, make one on the Pre-train page and name it as the model.
  - name: LSTM, no pre-training
    model: openai-community/gpt2
    lstm: true
  - name: zero-shot
    model: openai-community/gpt2
    zero_shot: true
