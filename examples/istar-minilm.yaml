# Does lower isotropy score better? The I-STAR paper's question, on an encoder of six layers. It fits two CPU cores.
name: istar-minilm
protocol: istar
reduced: true
tasks: [sst2, stsb]
baseline: plain
columns: [isoscore, cka]
training: {learning_rate: 1e-4, epochs: 2, max_train_rows: 800, batch_size: 16}
recipes:
  - {name: plain, model: sentence-transformers/all-MiniLM-L6-v2}
  - {name: I-STAR, model: sentence-transformers/all-MiniLM-L6-v2, istar: {weight: [-3, 3], reference_points: 5000}}
