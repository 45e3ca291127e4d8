# The four decoders of pretrain-books.yaml, and one with no pre-training, fine-tuned on part of SST-2.
name: gpt1-books
protocol: gpt1
tasks: [sst2]
seeds: [1, 2, 3]
training: {learning_rate: 1e-3, epochs: 1, warmup: 0.1, max_train_rows: 8000}
recipes:
  - {name: no pre-training, model: "pretrained:books", from_scratch: true}
  - {name: Transformer, model: "pretrained:books"}
  - {name: "Transformer, shuffled", model: "pretrained:books-shuffled"}
  - {name: LSTM, model: "pretrained:books-lstm"}
  - {name: "LSTM, shuffled", model: "pretrained:books-lstm-shuffled"}
